"""The bytes of an open HDF file, read by position through one descriptor.

There is no memory map: its pages count towards a job's memory, and a file that shrinks under it kills the process.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError

Integers = NDArray[np.int64]


class OpenFile:
    """Stays the same file if its path is deleted or replaced. Threads and forked processes may share it."""

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        if not os.path.isfile(path):
            raise DataError(f"{name}: there is no such file.")
        with self.explaining_errors():
            self._file = io.FileIO(path)
        self.size = os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, target: memoryview) -> None:
        """Fill the bytes `target`. Other threads run meanwhile."""
        while (count := os.preadv(self._file.fileno(), [target], offset)) < len(target):
            if not count:
                self.check_size()
                raise DataError(f"{self.name} is truncated: it has {self.size} bytes, but refers to byte {offset}.")
            offset, target = offset + count, target[count:]

    def check_size(self) -> None:
        if (size := os.fstat(self._file.fileno()).st_size) != self.size:
            raise DataError(
                f"{self.name} was changed while it was being read: it had {self.size} bytes and now has {size}. "
                "Write new data under another name, and rename it."
            )

    def open_hdf(self, **options: Any) -> Any:
        """A handle of h5py's. It costs half a megabyte, so close it soon. It takes no lock, which NFS may refuse."""
        self.check_size()
        return h5py.File(_Cursor(self._file, self.size), "r", **options)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (OSError, LookupError, TypeError, ValueError, RuntimeError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
                raise OSError(error.errno, f"Cannot read {self.name}: {os.strerror(error.errno)}") from None
            if self._file.closed:
                raise ValueError(f"{self.name} is already closed.") from None
            self.check_size()
            if stated := re.search(r"truncated file.*stored_eof = (\d+)", str(error)):
                message = f"{self.name} is truncated: it has {self.size} of {stated[1]} bytes. Copy or write it again."
            else:
                message = f"{self.name} is damaged or is not one of RETURNN's HDF files: {error}. Write it again."
            raise DataError(message) from None

    def close(self) -> None:
        self._file.close()


class _Cursor(io.RawIOBase):
    """The file as h5py wants it, with a position of its own."""

    def __init__(self, file: io.FileIO, size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, target: Any) -> int:
        count = os.preadv(self._file.fileno(), [target], self._position)
        self._position += count
        return count


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a contiguous array that is not empty."""
    return array.data.cast("B")
