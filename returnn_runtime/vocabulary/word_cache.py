"""Work that is done once for each distinct word."""

from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class WordCache(dict[str, _Result]):
    """Looks up `compute(word)`. It starts afresh when it is full, and is pickled empty."""

    def __init__(self, compute: Callable[[str], _Result], capacity: int) -> None:
        self._compute, self._capacity = compute, capacity

    def __missing__(self, word: str) -> _Result:
        if len(self) >= self._capacity:
            self.clear()
        result = self[word] = self._compute(word)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compute, self._capacity)
