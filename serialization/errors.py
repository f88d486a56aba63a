"""Say where in a config a value was refused."""

from __future__ import annotations

import json
from typing import NamedTuple


class KeyPath(NamedTuple):
    """The way to a value, such as ``config["train"]["files"][3]``. It becomes text only for an error."""

    step: object
    parent: KeyPath | None = None
    is_attribute: bool = False

    def item(self, key: object) -> KeyPath:
        return KeyPath(key, self)

    def attribute(self, name: str) -> KeyPath:
        return KeyPath(name, self, is_attribute=True)

    def __str__(self) -> str:
        if self.parent is None:
            return str(self.step)
        if self.is_attribute:
            return f"{self.parent}.{self.step}"
        key = json.dumps(self.step, ensure_ascii=False) if isinstance(self.step, str) else repr(self.step)
        return f"{self.parent}[{key}]"


class SerializationError(ValueError):
    """A value cannot be written into a config, hashed or stored with its job."""


def refusal(where: KeyPath, reason: str) -> SerializationError:
    return SerializationError(f"{where}: {reason}")
