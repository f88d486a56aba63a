"""Pieces of text that the views share."""

from __future__ import annotations

import re

from merope.job import Job

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names and logs may hold escape sequences, which must not reach the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def clock(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def own_progress(job: Job) -> tuple[str, float | None]:
    """The job's `info()` and `completed_fraction()`. They read files that are being written, and may trip."""
    try:
        return str(job.info() or ""), job.completed_fraction()
    except Exception:
        return "", None
