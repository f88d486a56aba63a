"""Pieces of text that the views share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_JOB_ID = re.compile(r"(?<![\w/])(?:\w+/)+(\w+\.[0-9A-Za-z]{12})(?![\w/])")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: str) -> str:
    """Names and logs may hold escape sequences, which must not reach the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def log_text(text: str) -> str:
    """Without colours, and with a line for each state of a progress bar."""
    return printable(_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def clock(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def brief(text: str, width: int = 100) -> str:
    """On one line, without its middle if it is too long."""
    text = text.replace("\n", "\\n")
    return text if len(text) <= width else f"{text[: width * 2 // 3]} ... {text[-(width // 3 - 5) :]}"


def without_modules(text: str) -> str:
    """Class and hash are enough to name a job in a command."""
    return _JOB_ID.sub(r"\1", text)


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def columns(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    """Each column as wide as its widest cell. Empty ones are left out."""
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ((cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width) for row in cells)
    return [(indent + "  ".join(row)).rstrip() for row in padded]
