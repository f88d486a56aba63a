"""Work that is done once for each distinct word."""

from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class WordCache(dict[str, _Result]):
    """Looks up `compute(word)`. It starts afresh when its words have `max_characters`, and is pickled empty."""

    def __init__(self, compute: Callable[[str], _Result], max_characters: int) -> None:
        self._compute, self._max_characters, self._characters = compute, max_characters, 0

    def __missing__(self, word: str) -> _Result:
        if self._characters >= self._max_characters:
            self.clear()
            self._characters = 0
        self._characters += len(word)
        result = self[word] = self._compute(word)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compute, self._max_characters)
