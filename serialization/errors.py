"""Say where in a config a value was refused, and what it was."""

from __future__ import annotations

import json
from typing import NamedTuple


class KeyPath(NamedTuple):
    """The way to a value, such as ``config["train"]["files"][3]``. It becomes text only for an error."""

    step: object
    parent: KeyPath | None = None
    pattern: str = "[{}]"

    def item(self, key: object) -> KeyPath:
        return KeyPath(key, self)

    def attribute(self, name: str) -> KeyPath:
        return KeyPath(name, self, ".{}")

    def variable(self, name: str) -> KeyPath:
        """A value that the function at this place captures, or has as a default."""
        return KeyPath(name, self, " -> {}")

    def steps(self) -> tuple[object, ...]:
        """The way from the root, by plain keys alone."""
        if self.parent is None:
            return ()
        return *self.parent.steps(), self.step if type(self.step) in (str, int) else None

    def label(self) -> str:
        """The last key that is a word."""
        is_word = isinstance(self.step, str) and self.step not in ("args", "keywords")
        return str(self.step) if is_word or self.parent is None else self.parent.label()

    def __str__(self) -> str:
        if self.parent is None:
            return str(self.step)
        step = self.step
        if self.pattern == "[{}]":
            step = json.dumps(step, ensure_ascii=False) if isinstance(step, str) else repr(step)
        return f"{self.parent}{self.pattern.format(step)}"


class SerializationError(ValueError):
    """A value cannot be written into a config, hashed or stored with its job."""

    hidden_packages = ("jobs", "serialization")  # so that the manager's traceback ends at the recipe's line


def refusal(where: KeyPath, reason: str) -> SerializationError:
    return SerializationError(f"{where}: {reason}")


def qualified_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"


def lineage(cls: type) -> frozenset[str]:
    """The names of a class and its bases, by which a library's objects are known without importing it."""
    return frozenset(map(qualified_name, cls.__mro__))
