"""Enums that hash as i6_core's do."""

import enum
import functools
from typing import Any


class PortedEnum(enum.Enum):
    """A member's hash has its class's module in it, so this one names i6_core's module of the same sub-path."""

    def __sis_state__(self) -> dict[str, Any]:
        return {"_value_": self.value, "_name_": self.name, "__objclass__": _namesake(type(self))}


@functools.cache
def _namesake(kind: type) -> Any:
    module = f"i6_core.{kind.__module__.removeprefix('jobs.')}"
    make: Any = enum.Enum
    return make(kind.__name__, [], module=module, qualname=kind.__qualname__)
