"""Ready-made functions for `PostprocessingDataset`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from returnn_runtime.errors import ConfigError
from returnn_runtime.tensor import TensorDict
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.postprocessing")
class LaplaceOrdering:
    """Sorts each `num_seqs_per_bin` sequences by length, rising and falling in turn."""

    preserves_num_seqs = True

    def __init__(self, num_seqs_per_bin: int, length_key: str = "data") -> None:
        if num_seqs_per_bin < 1:
            raise ConfigError(f"LaplaceOrdering: num_seqs_per_bin must be at least 1, but is {num_seqs_per_bin}.")
        self.length_key, self.num_seqs_per_bin = length_key, num_seqs_per_bin

    def __call__(self, iterator: Iterable[TensorDict], **_: Any) -> Iterator[TensorDict]:
        source, falls = iter(iterator), False
        coming = list(islice(source, self.num_seqs_per_bin))
        while coming:
            progress = [seq["complete_frac"].raw_tensor if "complete_frac" in seq else None for seq in coming]
            ready = deque(sorted(coming, key=lambda seq: len(seq[self.length_key].raw_tensor), reverse=falls))
            coming, falls = [], not falls
            for share in progress:
                if "complete_frac" in ready[0]:
                    ready[0]["complete_frac"].raw_tensor = share
                yield ready.popleft()
                coming += islice(source, 1)  # one for each that goes, so that no step waits for a whole bin


@known_as("returnn.datasets.postprocessing")
class Sequential:
    """Several functions, one after the other."""

    def __init__(self, *postprocessing_funcs: Callable[..., Any]) -> None:
        self.funcs = postprocessing_funcs

    @property
    def preserves_num_seqs(self) -> bool:
        return all(getattr(function, "preserves_num_seqs", False) for function in self.funcs)

    def __call__(self, arg: Any, **keywords: Any) -> Any:
        for function in self.funcs:
            arg = function(arg, **keywords)
        return arg
