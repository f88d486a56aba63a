"""The environment variables that a job's tasks see."""

from __future__ import annotations

import os
import string
from collections.abc import Iterable, Mapping
from typing import Any

from merope.errors import SetupError
from merope.import_names import known_as


@known_as("sisyphus.tools")
class EnvironmentModifier:
    """Results should not depend on the shell that started the manager, so by default little of it is kept."""

    def __init__(self, *, cleanup_env: bool = True) -> None:
        self.cleanup_env = cleanup_env
        self.keep_vars: set[str] = set()
        self.set_vars: dict[str, Any] = {}
        self.set_vars_verbatim: dict[str, Any] = {}

    def copy(self) -> EnvironmentModifier:
        clone = EnvironmentModifier(cleanup_env=self.cleanup_env)
        clone.keep(self.keep_vars)
        clone.set(self.set_vars)
        clone.set_vars_verbatim.update(self.set_vars_verbatim)
        return clone

    def keep(self, var: str | Iterable[str]) -> None:
        self.keep_vars.update([var] if isinstance(var, str) else var)

    def set(self, var: str | Mapping[str, Any], value: Any = None) -> None:
        """Set variables; `$NAME` in a value stands for its value before the clean-up."""
        self.set_vars.update({var: value} if isinstance(var, str) else var)

    def set_verbatim(self, key: str, value: Any) -> None:
        self.set_vars_verbatim[key] = value

    def modify_environment(self) -> None:
        """Apply it to this process."""
        environment = self.applied_to(os.environ)
        os.environ.clear()
        os.environ.update(environment)

    def applied_to(self, original: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in original.items() if name in self.keep_vars or not self.cleanup_env}
        expanded = {name: _expand(name, value, original) for name, value in self.set_vars.items()}
        return kept | expanded | {name: str(value) for name, value in self.set_vars_verbatim.items()}


def _expand(name: str, value: Any, original: Mapping[str, str]) -> str:
    if not isinstance(value, str):
        return str(value)
    try:
        return string.Template(value).substitute(original)
    except (KeyError, ValueError) as error:
        raise SetupError(
            f"Cannot expand {name}={value!r} for the task's environment ({error!r}). "
            "Set the variable that it refers to, or write $$ for a dollar sign."
        ) from None
