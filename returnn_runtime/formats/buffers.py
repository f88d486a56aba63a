"""Memory for batches that is used again once nothing refers to it."""

import weakref
from collections import deque
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_BYTES = 128 << 10  # below this, malloc keeps freed memory itself
_MOST_IDLE = 8


class Buffers:
    """Fresh memory costs a page fault for each 4 kB, which takes longer than reading the data into it."""

    def __init__(self) -> None:
        self._idle: deque[NDArray[np.uint8]] = deque(maxlen=_MOST_IDLE)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        buffer = self._take(size)
        # Views lead back to this array and no further, as a memoryview stands between it and the buffer.
        lease = np.frombuffer(buffer.data, dtype, prod(shape))
        weakref.finalize(lease, self._idle.append, buffer).atexit = False
        return lease.reshape(shape)

    def _take(self, size: int) -> NDArray[np.uint8]:
        try:
            if size <= len(buffer := self._idle.pop()) <= 4 * size:
                return buffer
        except IndexError:
            pass
        return np.empty(size + size // 8, np.uint8)
