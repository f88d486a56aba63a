"""The files that jobs are given and make."""

from __future__ import annotations

import gzip
import os
import shutil
from pathlib import PurePath
from typing import IO, Any

from sisyphus import gs, tk


def located(path: tk.Path | str | os.PathLike[str]) -> str:
    """Tasks run in a folder of their own, but users mean paths to start at the setup."""
    return os.path.join(gs.BASE_DIR, path.get_path() if isinstance(path, tk.Path) else str(path))


def uopen(path: tk.Path | str | os.PathLike[str], *args: Any, **kwargs: Any) -> IO[Any]:
    """``open``, or ``gzip.open`` for a name that ends in ``.gz``."""
    opener: Any = gzip.open if os.fspath(path).endswith(".gz") else open
    file: IO[Any] = opener(os.fspath(path), *args, **kwargs)
    return file


def zipped_if(is_zipped: bool, name: str) -> str:
    return f"{name}.gz" if is_zipped else name


def output_name(name: str, argument: str) -> str:
    """A name that the user has chosen, if it stays in the job's output folder."""
    path = PurePath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{argument} must be a name inside the job's output folder, not {name!r}.")
    return name


def emptied(folder: tk.Path) -> str:
    """An output folder, without what an earlier attempt has left."""
    path = folder.get_path()
    if os.path.isdir(path):
        shutil.rmtree(path)
    os.makedirs(path)
    return path
