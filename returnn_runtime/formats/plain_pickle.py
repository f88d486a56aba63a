"""Pickles that hold only lists, dicts, strings and numbers. Nothing in them is run."""

import gzip
import os
import pickle
from typing import NoReturn

from returnn_runtime.errors import DataError


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def read_plain_pickle(path: str | os.PathLike[str]) -> object:
    try:
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "rb") as file:
            return _PlainUnpickler(file, encoding="utf-8").load()
    except FileNotFoundError:
        raise DataError(f"{path}: there is no such file.") from None
    except Exception as error:  # pickle sets no bounds on what damaged input raises
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        raise DataError(f"{path}: expected a pickle of plain lists, dicts and strings, but: {error}.") from None
