"""Adds what a plain listing of packages cannot: the examples for `merope init`, and an editable install's paths."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        # An editable install reads the examples from the checkout; a copy in site-packages would hide `merope`.
        if version == "editable":
            paths = Path(self._scratch.name, "merope_compat.pth")  # the line in merope.pth is for a wheel
            paths.write_text(f"{root / 'merope' / 'compat'}\n", encoding="utf-8")
            build_data["force_include"][str(paths)] = paths.name
        else:
            for file in [root / "settings.py", *(root / "recipe").rglob("*.py")]:
                build_data["force_include"][str(file)] = f"merope/examples/{file.relative_to(root).as_posix()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
