"""What a recipe asks for. The graph is whatever these need."""

from __future__ import annotations

import os
import pprint
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from merope.paths import AbstractPath, find_paths, in_order

# A ContextVar, so that each async config keeps its own across an `await`.
running_config: ContextVar[str | None] = ContextVar("running_config", default=None)


@dataclass(eq=False)
class Target:
    name: str
    config: str | None = field(default_factory=running_config.get, kw_only=True)  # the one that registered it

    def needs(self) -> set[AbstractPath]:
        raise NotImplementedError

    @property
    def required_full_list(self) -> list[AbstractPath]:
        return in_order(self.needs())


@dataclass(eq=False)
class Output(Target):
    """A link under `output/`."""

    path: AbstractPath

    @property
    def _sis_path(self) -> AbstractPath:
        return self.path

    def needs(self) -> set[AbstractPath]:
        return {self.path}

    def link_names(self) -> list[str]:
        """One for each `ALIAS_AND_OUTPUT_SUBDIR` under which the creating job was made."""
        prefixes = self.path.creator._sis_alias_prefixes if self.path.creator else ()
        return [os.path.normpath(os.path.join(prefix, self.name)) for prefix in sorted(prefixes) or [""]]


@dataclass(eq=False)
class Report(Target):
    """A text file under `output/`, rewritten now and then until all that it needs is there."""

    values: Any
    template: str | None
    required: Any
    update_frequency: float

    def needs(self) -> set[AbstractPath]:
        return find_paths(self.values if self.required is None else self.required)

    def update_values(self, report_values: Any) -> None:
        self.values = self.values if report_values is None else report_values

    def render(self) -> str:
        if self.template:
            return self.template.format(**self.values)
        if callable(self.values):
            return str(self.values())
        return pprint.pformat(self.values, width=140) + "\n"


@dataclass(eq=False)
class Callback(Target):
    """A function that the manager calls once the paths among its arguments are there."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def needs(self) -> set[AbstractPath]:
        return find_paths((self.args, self.kwargs))

    def call(self) -> None:
        """What it registers belongs to the config that registered it."""
        token = running_config.set(self.config)
        try:
            self.function(*self.args, **self.kwargs)
        finally:
            running_config.reset(token)


def demand(name: str, value: Any) -> Callback:
    """A target that only has the paths in `value` computed."""
    return Callback(name, lambda paths: None, (find_paths(value),), {})
