"""Access by number to the sequences of an epoch, for scripts that walk it as in RETURNN."""

import numpy as np

from returnn_runtime.datasets.custom import DatasetSeq
from returnn_runtime.datasets.epochs import Epoch, Selection, Seq

_READ_AHEAD = 16


class Cursor:
    """A selection can be read in any order. A stream goes forward, and keeps what has not been let go."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.latest: DatasetSeq | None = None
        self._unread = enumerate(epoch)
        self._kept: dict[int, Seq] = {}
        self._first_wanted = self._read = 0

    def has(self, number: int) -> bool:
        if self.epoch.count is not None:
            return number < self.epoch.count
        self._read_up_to(number)
        return number < self._read

    def at(self, number: int) -> Seq:
        if number not in self._kept:
            if isinstance(self.epoch, Selection):
                end = min(number + (_READ_AHEAD if number - 1 in self._kept else 1), self.epoch.count)
                self._kept = dict(enumerate(self.epoch.seqs_at(np.arange(number, end)), number))
            else:
                self._read_up_to(number)
        if number not in self._kept:
            raise IndexError(f"Sequence {number} is beyond the epoch, or was let go by a later load_seqs.")
        return self._kept[number]

    def forget_before(self, number: int) -> None:
        if not isinstance(self.epoch, Selection):
            for old in range(self._first_wanted, min(number, self._read)):
                del self._kept[old]
            self._first_wanted = max(self._first_wanted, number)

    def _read_up_to(self, number: int) -> None:
        while self._read <= number and (item := next(self._unread, None)):
            self._read += 1
            if item[0] >= self._first_wanted:
                self._kept[item[0]] = item[1]
