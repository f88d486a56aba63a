"""A dataset's batches, read while the step before them runs, from any point of any epoch."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, Self

from returnn_runtime.batching.batch import Padded
from returnn_runtime.batching.limits import BatchLimits
from returnn_runtime.batching.reader import Prepare, Reader
from returnn_runtime.batching.source import Reading, Recipe
from returnn_runtime.batching.streamed import Tally
from returnn_runtime.datasets import Context, Dataset
from returnn_runtime.datasets.factory import open_native, resolve
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.errors import DataError, StalePosition
from returnn_runtime.log import logger
from returnn_runtime.workers import OwnRandomState, Workers

_STATE_VERSION = 1


class Loader:
    """`dataset` is what `init_dataset` takes, and `keys` are those to read. Close the loader when done.

    `lanes` divides the dataset as so many workers of a torch DataLoader do. `seed` is for shuffled batches, and for
    users' functions that draw from the global generators. `prepare` is applied to each batch, ahead of time if that is
    safe. `opener` may stand in for `init_dataset`, and `check` sees the open dataset.
    """

    def __init__(
        self,
        dataset: Any,
        limits: BatchLimits,
        *,
        keys: Sequence[str] | None = None,
        workers: Workers | None = None,
        context: Context | None = None,
        lanes: int = 1,
        seed: int = 0,
        prepare: Prepare = lambda batch: batch,
        opener: Callable[[Any, Context], NativeDataset] = open_native,
        check: Callable[[NativeDataset], object] = lambda dataset: None,
    ) -> None:
        with OwnRandomState("open"):
            spec = resolve(dataset, "A dataset")
        is_open = isinstance(spec, Dataset)
        recipe = Recipe(partial(opener, spec), replace(context or Context.of_process(), seed=seed), limits, keys)
        recipes = recipe.in_lanes(1 if is_open else lanes)
        self._reader = Reader(recipes, workers or Workers(), prepare, is_borrowed=is_open)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._reader.open()
            self._label = str(opened := self._reader.sources[0].dataset)
            with OwnRandomState("check"):
                check(opened)
            self._reader.settle()
            on_failure.pop_all()
        self._epoch = self._consumed = 0
        self._latest: Padded | None = None
        self._resumed: Mapping[str, int] | None = None

    def epoch(self, number: int) -> Generator[Padded, None, None]:
        """The batches of epoch `number`, counted from 1. After `load_state_dict`, those that were left of it."""
        state = self._resumed if self._resumed and self._resumed["epoch"] == number else {"batches": 0}
        # The last batch before the break is read once more, to see that it is the same.
        with closing(self._reader.read(number, max(state["batches"] - 1, 0))) as reading:
            self._latest = self._read_again(reading, state) if state["batches"] else None
            self._epoch, self._consumed, self._resumed = number, state["batches"], None
            while True:
                try:
                    self._latest = batch = next(reading)
                except StopIteration as end:
                    return self._conclude(end.value)
                self._consumed += 1
                yield batch

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch that was handed out, however many have been read ahead."""
        own = {"version": _STATE_VERSION, "epoch": self._epoch, "batches": self._consumed}
        return dict(self._resumed or own | {"checksum": 0 if self._latest is None else self._latest.checksum()})

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        if state.get("version") != _STATE_VERSION:
            raise DataError(f"This position in the data has version {state.get('version')}. Use a later Merope.")
        self._resumed = dict(state)

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_again(self, reading: Reading, state: Mapping[str, int]) -> Padded:
        if (batch := next(reading, None)) is None or batch.checksum() != state["checksum"]:
            self._resumed = None
            raise StalePosition(
                f"Epoch {state['epoch']} of {self._label} cannot go on after batch {state['batches']}, which is no "
                "longer the same: the data or its options have changed. Begin the epoch again."
            )
        return batch

    def _conclude(self, tally: Tally) -> None:
        if not self._consumed:
            raise DataError(f"Epoch {self._epoch} of {self._label} has no sequences: {_why_empty(tally)}.")
        if tally.left_out:
            logger.info(
                "The length limits leave out %d of the %d sequences of %s.", tally.left_out, tally.total, self._label
            )


def _why_empty(tally: Tally) -> str:
    if not tally.total:
        return "its share is empty"
    if tally.left_out == tally.total:
        return f"all {tally.total} are outside min_seq_length and max_seq_length"
    return f"chunking, torch_batching or batch_drop_last leaves none of its {tally.total}"
