"""Asks the person at the terminal."""

from __future__ import annotations


def ask(question: str) -> str | None:
    """The answer in lower case. None if nobody is there, as under cron."""
    try:
        return input(f"{question} ").strip().lower()
    except EOFError:
        print()
        return None


def agrees(question: str, *, by_default: bool = False) -> bool:
    answer = ask(f"{question} {'[Y/n]' if by_default else '[y/N]'}")
    return answer in ("y", "yes") or (by_default and answer == "")
