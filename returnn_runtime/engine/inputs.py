"""A task's datasets: opened with the config's defaults, checked, and cut into batches."""

from dataclasses import dataclass
from typing import Any

from returnn_runtime.batching import Batch, BatchLimits, plan_batches
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.datasets import Dataset, init_dataset
from returnn_runtime.engine.options import DataOptions
from returnn_runtime.errors import DataError
from returnn_runtime.log import logger


def open_dataset(name: str, spec: Any, options: DataOptions, *, is_top_level: bool) -> Dataset:
    """`is_top_level` is for `train`, `dev` and `eval` themselves, which have default orderings of their own."""
    defaults: dict[str, Any] = {"name": name, "random_seed_offset": options.random_seed_offset}
    if is_top_level and name != "train":
        defaults["seq_ordering"] = "sorted"
    elif is_top_level and isinstance(spec, dict) and options.batching:
        defaults["seq_ordering"] = options.batching
    return init_dataset(spec, default_kwargs=defaults)


@dataclass(frozen=True)
class Input:
    """A dataset that was found to fit `extern_data`."""

    dataset: Dataset
    limits: BatchLimits
    extern_data: ExternData

    def __post_init__(self) -> None:
        self.extern_data.check(self.dataset)
        keys = self.dataset.get_data_keys()
        for option, limit in vars(self.limits).items():
            for key in sorted(limit.keys() - keys) if isinstance(limit, dict) else ():
                logger.warning(
                    'config["%s"]["%s"] limits nothing in %s, which has %s.', option, key, self.dataset, keys
                )

    def batches(self, epoch: int) -> list[Batch]:
        selection = self.dataset.select(epoch)
        batches = plan_batches(selection, self.limits)
        total, kept = len(selection.order), sum(map(len, batches))
        if not kept:
            cause = f"all {total} are outside min_seq_length and max_seq_length" if total else "its share is empty"
            raise DataError(f"Epoch {epoch} of {self.dataset} has no sequences: {cause}.")
        if kept < total:
            logger.info("The length limits leave out %d of the %d sequences of %s.", total - kept, total, self.dataset)
        return batches
