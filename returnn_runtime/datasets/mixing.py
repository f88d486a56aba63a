"""Which of several sources gives the next sequence, when each is read in its own order."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from returnn_runtime.errors import ConfigError


class Source:
    """Items with their progress, of which the next can be looked at."""

    def __init__(
        self, name: str, items: Iterator[tuple[Any, float | None]], count: int | None, estimate: int | None
    ) -> None:
        self.name, self.count, self.used = name, count, 0
        self._items, self._estimate = items, estimate
        self.head: tuple[Any, float | None] | None = None

    def advance(self) -> None:
        self.used += self.head is not None
        self.head = next(self._items, None)

    @property
    def progress(self) -> float:
        if not self.head or self.head[1] is None:
            raise ConfigError(f'{self.name} does not know how far into its epoch it is, which "interleave" needs.')
        return self.head[1]

    @property
    def total(self) -> float | None:
        """How many items it has in all, as well as can be told by now."""
        if self.count is not None or not self.head:
            return self.used if self.count is None else self.count
        return self.used / self.head[1] if self.used and self.head[1] else self._estimate


def mix(
    sources: Sequence[Source], method: str, random: np.random.RandomState, gumbel_scale: float | str | None
) -> Iterator[tuple[int, Any, float | None]]:
    """Each item with the number of its source and, if they are interleaved, the progress of the whole."""
    for source in sources:
        source.advance()
    done, highest = 0, 0.0
    while live := [source for source in sources if source.head]:
        if method != "interleave":
            chosen = _drawn(live, random) if method == "random_dataset" else live[0 if method == "default" else -1]
        elif gumbel_scale:
            chosen = _most_left(live, random, gumbel_scale)
        else:
            chosen = min(live, key=lambda source: source.progress)
        assert chosen.head
        (item, progress), done = chosen.head, done + 1
        chosen.advance()
        if gumbel_scale:
            progress = highest = min(max(highest, done / sum(source.total or 1 for source in sources)), 1.0)
        yield sources.index(chosen), item, progress if method == "interleave" else None


def _left(source: Source) -> float:
    return max((source.total or 1) - source.used, 1)


def _drawn(live: Sequence[Source], random: np.random.RandomState) -> Source:
    """In proportion to what each has left, if all can tell."""
    if any(source.total is None for source in live):
        return live[random.choice(len(live))]
    left = np.array(list(map(_left, live)))
    return live[random.choice(len(live), p=left / left.sum())]


def _most_left(live: Sequence[Source], random: np.random.RandomState, scale: float | str) -> Source:
    if isinstance(scale, str):
        scale = 1 - max(source.progress for source in live)
    logits = np.array([math.log(_left(source)) for source in live])
    return live[int(np.argmax(logits + scale * random.gumbel(size=len(live))))]
