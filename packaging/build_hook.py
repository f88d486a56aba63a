"""Copies the examples into the wheel, where `merope init` finds them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeExamples(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install reads them from the checkout; a copy in site-packages would hide the package `merope`.
        if version == "editable":
            return
        root = Path(self.root)
        for file in [root / "settings.py", *(root / "recipe").rglob("*.py")]:
            build_data["force_include"][str(file)] = f"merope/examples/{file.relative_to(root).as_posix()}"
