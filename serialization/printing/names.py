"""The owners of a generated file's global names and of its imports."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import sys
from collections.abc import Iterable, Iterator

from serialization.tree import Imported

# Every global of a config is a setting. These are known to be none.
_HARMLESS = {
    "partial",
    "batch_dim",
    "single_step_dim",
    "F",
    "nn",
    "np",
    "numpy",
    "rf",
    "torch",
    *sys.stdlib_module_names,
}


class Names:
    """Hands out global names that clash with nothing the user wrote."""

    def __init__(self, *, assigned: Iterable[str], mentioned: Iterable[str], private: bool = False) -> None:
        self._assigned = frozenset(assigned)
        self._taken = {*self._assigned, *mentioned, *keyword.kwlist, *vars(builtins), "config"}
        self._private = private
        self._unused: dict[str, Iterator[str]] = {}

    def is_assigned(self, name: str) -> bool:
        return name in self._assigned

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"\W+", "_", hint, flags=re.ASCII)
        if self._private or not stem[:1].isalpha():
            stem = f"_{stem.lstrip('_')}"
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        candidates = self._unused.setdefault(stem, itertools.chain([stem], numbered))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name


class Imports:
    """Gives each imported object one local name, and collects the lines that bind them."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._local: dict[Imported, str] = {}
        self._pending: list[tuple[Imported, str]] = []

    def local_name(self, target: Imported) -> str:
        if target.module == "builtins" and target.name and not self._names.is_assigned(target.name):
            return target.name
        if target not in self._local:
            # A function called `train` or `model` must not keep its name.
            word = target.name or target.alias or target.module
            is_class = word[:1].isupper() and not word.isupper()
            self._local[target] = self._names.fresh(word if is_class or word in _HARMLESS else f"_{word.lstrip('_')}")
            self.bind(target, self._local[target])
        return self._local[target]

    def bind(self, target: Imported, name: str) -> None:
        self._pending.append((target, name))

    def take_lines(self) -> str:
        """The import statements asked for since the last call, the standard library first."""
        sections: tuple[list[str], list[str]] = [], []
        pending = sorted(self._pending, key=lambda entry: (*_statement_key(entry), entry[0].name, entry[1]))
        for (_, module, _), bindings in itertools.groupby(pending, key=_statement_key):
            sections[module.partition(".")[0] not in sys.stdlib_module_names].append(import_statement(*bindings))
        self._pending.clear()
        return "\n\n".join("\n".join(lines) for lines in sections if lines)


def import_statement(*bindings: tuple[Imported, str]) -> str:
    """Binds one module, or some names of one module."""
    clauses = []
    for target, name in bindings:
        own = target.name or target.module
        clauses.append(own if own == name else f"{own} as {name}")
    return f"{f'from {target.module} ' if target.name else ''}import {', '.join(clauses)}"


def _statement_key(binding: tuple[Imported, str]) -> tuple[bool, str, str]:
    target, name = binding
    return bool(target.name), target.module, "" if target.name else name
