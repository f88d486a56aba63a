"""Where the runtime's messages go, and how many of them."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger("returnn_runtime")

DETAIL = 15
LEVELS = (logging.ERROR, logging.WARNING, logging.WARNING, logging.INFO, DETAIL, logging.DEBUG)
"""The level for each `log_verbosity`."""


OF_ANY_RANK = {"is_of_any_rank": True}
"""The `extra` of a message that differs from rank to rank."""


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno == logging.WARNING else "") + record.getMessage()


@contextmanager
def logging_to(files: Sequence[str] = (), verbosity: int = 3) -> Iterator[None]:
    """Send messages to the terminal (errors to stderr) and append them to `files`."""
    stdout, stderr = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    stdout.addFilter(lambda record: record.levelno < logging.ERROR)
    stderr.setLevel(logging.ERROR)
    handlers: list[logging.Handler] = [stdout, stderr]
    for file in files:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(file, encoding="utf-8", errors="backslashreplace"))
    for handler in handlers:
        handler.setFormatter(_Formatter())
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = handlers, False
    logger.setLevel(LEVELS[max(0, min(verbosity, len(LEVELS) - 1))])
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)
        for handler in handlers:
            handler.close()


@contextmanager
def as_rank(rank: int) -> Iterator[None]:
    """Rank 0 speaks for all. The others add only errors, and what is marked `OF_ANY_RANK`."""

    def is_shown(record: logging.LogRecord) -> bool:
        return not rank or record.levelno >= logging.ERROR or hasattr(record, "is_of_any_rank")

    logger.addFilter(is_shown)
    try:
        yield
    finally:
        logger.removeFilter(is_shown)


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    """Append each warning to `notes`, besides logging it."""

    def note(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            notes.append(_Formatter().format(record))
        return True

    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
