"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary name to write to, which is flushed to disk and renamed to `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that the next attempt replaces what a killed writer left.
    partial = target.with_name(f".{target.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"Cannot write {target}: {os.strerror(error.errno)}") from error
    finally:
        partial.unlink(missing_ok=True)


def set_aside(file: Path) -> None:
    """Rename `file`, if it exists, to a `*.incomplete` that is not yet taken."""
    if file.exists():
        names = (file.with_name(f"{file.name}.incomplete{number or ''}") for number in count())
        file.rename(next(name for name in names if not name.exists()))
