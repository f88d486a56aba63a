"""When to look next for changes that send no event."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2
_PAUSE_PER_SECOND_OF_LOOKING = 20


class Rhythm:
    """Often just after an event and seldom in a long calm, and never for more than a twentieth of the time."""

    def __init__(self) -> None:
        self._last_event = self._last_poll = time.monotonic()
        self._costs = (0.0, 0.0)  # of the last two looks: one alone may have met a slow hook, or Ctrl-Z

    def quicken(self) -> None:
        self._last_event = time.monotonic()

    def time_to_next_poll(self) -> float:
        calm = self._last_poll - self._last_event
        pause = min(max(calm / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        return max(0, self._last_poll + max(pause, min(self._costs) * _PAUSE_PER_SECOND_OF_LOOKING) - time.monotonic())

    @contextlib.contextmanager
    def polling(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._last_poll = time.monotonic()
        self._costs = (self._costs[1], self._last_poll - start)
