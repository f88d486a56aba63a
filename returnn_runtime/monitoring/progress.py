"""How far a pass over a dataset is: as a bar on a terminal, and as a plain line in the log now and then."""

import logging
import os
import sys
import time
from collections.abc import Callable
from typing import Self

from returnn_runtime.log import logger

_BAR_SECONDS, _LINE_SECONDS = 0.2, 60.0
_BAR_WIDTH = 20
_ERASE = "\r\x1b[K"


class Progress:
    """`describe` gives what else to show, such as the scores so far. It is called only when something is shown."""

    def __init__(self, title: str, describe: Callable[[], str] = str) -> None:
        self._title, self._describe = title, describe
        self._has_bar = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and logger.isEnabledFor(logging.INFO)
        self._is_drawn = False
        self._first: tuple[float, float] | None = None
        self._next_line = time.monotonic() + _LINE_SECONDS
        self._next_look = 0.0

    def show(self, share: float | None) -> None:
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _BAR_SECONDS
        self._first = self._first or (now, share or 0.0)  # which leaves start-up and a resumed part out of the estimate
        if now >= self._next_line:
            self._next_line = now + _LINE_SECONDS
            logger.info("%s: %s", self._title, self._status(share, now))
        if self._has_bar:
            filled = round((share or 0) * _BAR_WIDTH)
            bar = "" if share is None else f"[{'#' * filled:-<{_BAR_WIDTH}}] "
            self._draw(f"{self._title} {bar}{self._status(share, now)}")

    def __enter__(self) -> Self:
        logger.addFilter(self._make_room)
        return self

    def __exit__(self, *_: object) -> None:
        logger.removeFilter(self._make_room)
        self._make_room()

    def _status(self, share: float | None, now: float) -> str:
        assert self._first
        started, first_share = self._first
        parts = [] if share is None else [f"{share:.0%}"]
        if share is not None and share > first_share:
            minutes, seconds = divmod(round((now - started) * (1 - share) / (share - first_share)), 60)
            parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
        return ", ".join(filter(None, [*parts, self._describe()]))

    def _make_room(self, *_: object) -> bool:
        if self._is_drawn:
            self._draw("")
        return True

    def _draw(self, line: str) -> None:
        try:
            columns = os.get_terminal_size(sys.stdout.fileno()).columns or 80
            print(_ERASE + line[: columns - 1], end="", flush=True)
        except OSError:  # the terminal was closed, and the run has yet to save
            self._has_bar = False
        self._is_drawn = self._has_bar and bool(line)
