"""File operations that other processes, on other hosts too, never see half done."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator

_TAIL_BYTES = 64 * 1024


def replace(path: str, content: str | bytes) -> None:
    """Put `content` at `path`, whole or not at all."""
    with _draft(path) as draft:
        _write(draft, content)
        os.replace(draft, path)


def create(path: str, content: str) -> bool:
    """Put `content` at `path` unless something is there. Of several callers, exactly one gets True."""
    with _draft(path) as draft:
        _write(draft, content)
        try:
            os.link(draft, path)
        except FileExistsError:
            # An NFS client that repeats the request after a lost reply is told that its own link exists.
            return os.stat(draft).st_nlink == 2
        return True


def point(link: str, target: str) -> bool:
    """Make `link` a symbolic link to `target`, and say whether that changed it. Only links are replaced."""
    if os.path.islink(link):
        if os.readlink(link) == target:
            return False
    elif os.path.exists(link):
        raise FileExistsError(f"{link} is in the way of a link, and is not one itself. Move it elsewhere.")
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with _draft(link) as draft:
        os.symlink(target, draft)
        os.replace(draft, link)
    return True


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def set_aside(path: str, name: Callable[[int], str]) -> str:
    """Rename `path` to the first of `name(1)`, `name(2)`, ... that is free."""
    free = next(candidate for candidate in map(name, itertools.count(1)) if not os.path.lexists(candidate))
    os.rename(path, free)
    return free


def tail(path: str, lines: int) -> str:
    """The last lines of a text file of any size; nothing if it is missing."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
    return "\n".join(text.rstrip().splitlines()[-lines:])


@contextlib.contextmanager
def _draft(path: str) -> Iterator[str]:
    draft = os.path.join(os.path.dirname(path), f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
    finally:
        remove(draft)


def _write(path: str, content: str | bytes) -> None:
    with open(path, "wb") as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
