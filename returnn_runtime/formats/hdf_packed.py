"""Short sequences in memory, from which a padded batch is cut in three NumPy calls."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.formats.hdf_bytes import Integers, bytes_of


class Packed:
    """Bytes, of which up to `longest` are taken at a time. They are to be written to `content`."""

    def __init__(self, size: int, longest: int) -> None:
        # With room for a window that begins at the very end.
        self._bytes = np.zeros(size + longest, np.uint8)
        self.content = self._bytes[:size]
        self._longest = longest
        self._ones_then_zeros = np.repeat(np.array([0xFF, 0], np.uint8), longest)

    @classmethod
    def joining(cls, parts: Sequence[NDArray[np.uint8]], longest: int) -> Self:
        packed = cls(sum(map(len, parts)), longest)
        np.concatenate(parts, out=packed.content)
        return packed

    def fill(self, batch: NDArray[Any], starts: Integers, sizes: Integers) -> None:
        """Give each entry of `batch`, which is not empty, `sizes` bytes from `starts`, and then zeros."""
        target = np.frombuffer(bytes_of(batch), np.uint8).reshape(len(batch), -1)
        width = target.shape[1]
        masks = _windows(self._ones_then_zeros, width)[self._longest - sizes]
        np.bitwise_and(_windows(self._bytes, width)[starts].view(np.uint8), masks.view(np.uint8), out=target.ravel())


def _windows(source: NDArray[np.uint8], width: int) -> NDArray[np.void]:
    """Every stretch of `width` bytes, each as one item. `sliding_window_view` alone takes longer than a batch."""
    return np.ndarray((len(source) - width + 1,), (np.void, width), source, strides=(1,))
