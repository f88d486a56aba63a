"""The lengths of a sequence, in the form that RETURNN's interface has them."""

from collections.abc import Mapping
from typing import Any

from returnn_runtime.upstream import known_as


@known_as("returnn.util.basic")
class NumbersDict(dict[str, Any]):
    """A number for each key, or one `value` for all. Unlike RETURNN's, it has no arithmetic."""

    def __init__(self, numbers: Mapping[str, Any] | float | None = None) -> None:
        super().__init__(numbers if isinstance(numbers, Mapping) else {})
        self.value = None if isinstance(numbers, Mapping) else numbers

    def __missing__(self, key: str) -> Any:
        if self.value is None:
            raise KeyError(key)
        return self.value

    def max_value(self) -> Any:
        return max(self.values(), default=self.value)

    def min_value(self) -> Any:
        return min(self.values(), default=self.value)
