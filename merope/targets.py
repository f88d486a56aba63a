"""What a recipe asks for. The graph is whatever these need."""

from __future__ import annotations

import os
import pprint
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from merope.paths import AbstractPath, find_paths


@dataclass(eq=False)
class Output:
    """A link under `output/`."""

    name: str
    path: AbstractPath

    def needs(self) -> set[AbstractPath]:
        return {self.path}

    def link_names(self) -> list[str]:
        """One for each `ALIAS_AND_OUTPUT_SUBDIR` under which the creating job was made."""
        prefixes = self.path.creator._sis_alias_prefixes if self.path.creator else ()
        return [os.path.normpath(os.path.join(prefix, self.name)) for prefix in sorted(prefixes) or [""]]


@dataclass(eq=False)
class Report:
    """A text file under `output/`, rewritten now and then until all that it needs is there."""

    name: str
    values: Any
    template: str | None
    required: Any
    update_frequency: float

    def needs(self) -> set[AbstractPath]:
        return find_paths(self.values if self.required is None else self.required)

    def render(self) -> str:
        if self.template:
            return self.template.format(**self.values)
        if callable(self.values):
            return str(self.values())
        return pprint.pformat(self.values, width=140) + "\n"


@dataclass(eq=False)
class Callback:
    """A function that the manager calls once the paths among its arguments are there."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def needs(self) -> set[AbstractPath]:
        return find_paths((self.args, self.kwargs))


Target = Output | Report | Callback
