"""File operations that other processes, on other hosts too, never see half done."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator

from merope.errors import SetupError

DRAFT_PREFIX = ".draft-"

_TAIL_BYTES = 64 * 1024


def replace(path: str, content: str | bytes) -> None:
    """Put `content` at `path`, whole or not at all."""
    with draft_of(path) as draft:
        _write(draft, content)
        os.replace(draft, path)


def create(path: str, content: str) -> bool:
    """Put `content` at `path` unless something is there. Of several callers, exactly one gets True."""
    with draft_of(path) as draft:
        _write(draft, content)
        return publish(draft, path)


def publish(draft: str, path: str) -> bool:
    """Give a finished draft its name, unless that is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        # An NFS client that repeats the request after a lost reply is told that its own link exists.
        return os.stat(draft).st_nlink == 2
    return True


def target_of(link: str) -> str | None:
    """Where a symbolic link points; None for anything else."""
    try:
        return os.readlink(link)
    except OSError:
        return None


def point(link: str, target: str) -> bool:
    """Make `link` a symbolic link to `target`, and say whether that changed it. Only links are replaced."""
    if (present := target_of(link)) == target:
        return False
    if present is None and os.path.exists(link):
        raise SetupError(f"{link} is in the way of a link, and is not one itself. Move it elsewhere.")
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with draft_of(link) as draft:
        os.symlink(target, draft)
        os.replace(draft, link)
    return True


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    """Remove a file or a folder. Of a link, only the link goes."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        remove(path)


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


def holds(path: str, text: str) -> bool:
    """Whether the file is there, with this content."""
    try:
        with open(path, "rb") as file:
            return file.read() == text.encode(errors="backslashreplace")
    except OSError:
        return False


def is_gzipped(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """A name beside `path` to write to. What still has that name afterwards is removed."""
    draft = os.path.join(os.path.dirname(path), DRAFT_PREFIX + os.urandom(8).hex())
    try:
        yield draft
    finally:
        remove_tree(draft)


def _write(path: str, content: str | bytes) -> None:
    with open(path, "wb") as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
