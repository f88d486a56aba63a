"""The owners of a generated file's global names and of its imports."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import sys
from collections.abc import Iterable

from serialization.tree import Imported

_HARMLESS = frozenset({"partial", "batch_dim", "single_step_dim"})


class Names:
    """Hands out global names that clash with nothing the user wrote."""

    def __init__(self, *, assigned: Iterable[str], mentioned: Iterable[str], private: bool = False) -> None:
        self._assigned = frozenset(assigned)
        self._taken = {*self._assigned, *mentioned, *keyword.kwlist, *vars(builtins)}
        self._private = private

    def is_assigned(self, name: str) -> bool:
        return name in self._assigned

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"\W+", "_", hint, flags=re.ASCII)
        if self._private or not stem[:1].isalpha():
            stem = f"_{stem.lstrip('_')}"
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if name not in self._taken)
        self._taken.add(name)
        return name


class Imports:
    """Gives each imported object one local name, and collects the lines that bind them."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._local: dict[Imported, str] = {}
        self._pending: list[tuple[Imported, str]] = []

    def local_name(self, target: Imported) -> str:
        if target.module == "builtins" and not self._names.is_assigned(target.name):
            return target.name
        if target not in self._local:
            # Every global of a config is a setting, so a function called `train` or `model` must not keep its name.
            is_class = target.name[:1].isupper() and not target.name.isupper()
            hint = target.name if is_class or target.name in _HARMLESS else f"_{target.name}"
            self._local[target] = self._names.fresh(hint)
            self.bind(target, self._local[target])
        return self._local[target]

    def bind(self, target: Imported, name: str) -> None:
        self._pending.append((target, name))

    def take_lines(self) -> str:
        """The import statements asked for since the last call, the standard library first."""
        sections: tuple[dict[str, list[str]], ...] = ({}, {})
        for target, name in sorted(self._pending, key=lambda entry: (entry[0].module, entry[0].name, entry[1])):
            section = sections[target.module.partition(".")[0] not in sys.stdlib_module_names]
            section.setdefault(target.module, []).append(import_clause(target, name))
        self._pending.clear()
        return "\n\n".join(
            "\n".join(f"from {module} import {', '.join(clauses)}" for module, clauses in section.items())
            for section in sections
            if section
        )


def import_clause(target: Imported, name: str) -> str:
    return name if name == target.name else f"{target.name} as {name}"
