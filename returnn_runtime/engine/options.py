"""What each task reads from the config. A field's name is its config key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.batching import BatchLimits
from returnn_runtime.batching.limits import Limit
from returnn_runtime.batching.replacements import for_stage
from returnn_runtime.config import require
from returnn_runtime.engine.loading import LoadingOptions
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.training.schedule import ScheduleOptions
from returnn_runtime.training.updater import UpdaterOptions

Function = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    extern_data: dict[str, Any]
    loading: LoadingOptions
    train: Any = None
    dev: Any = None
    eval: Any = None
    batching: str | None = None
    dataset_random_seed_offset: int = 0
    batch_size: Limit | Function = -1
    batch_size_train: Limit | Function = -1
    batch_size_dev: Limit | Function = -1
    max_seqs: int | Function | None = None
    min_seq_length: Limit = None
    max_seq_length: Limit = None
    chunking: Any = None
    min_chunk_size: Limit = None
    torch_batching: Any = None
    online_shuffle_batches: int | dict[str, int] = 0

    def limits(self, *, train: bool) -> BatchLimits:
        own = self.batch_size_train if train else self.batch_size_dev
        batch_size = self.batch_size if own == -1 else own
        is_set = batch_size != -1 or self.torch_batching is not None
        require(is_set, "batch_size", "set: the most frames in a batch, or None for no limit")
        return BatchLimits(
            batch_size=None if batch_size == -1 else batch_size,
            max_seqs=None if self.max_seqs == -1 else self.max_seqs,
            min_seq_length=self.min_seq_length or None,
            max_seq_length=self.max_seq_length or None,
            chunking=self.chunking,
            min_chunk_size=self.min_chunk_size or None,
            torch_batching=for_stage(self.torch_batching, train=train),
            online_shuffle_batches=self.online_shuffle_batches if train else 0,
        )


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    train_step: Function
    model: ModelOptions
    data: DataOptions
    schedule: ScheduleOptions
    updater: UpdaterOptions
    eval_datasets: dict[str, Any] = field(default_factory=dict)
    epoch_start: Function | None = None
    epoch_end: Function | None = None
    calculate_exp_loss: bool = False
    stop_on_nonfinite_train_score: bool = True

    def __post_init__(self) -> None:
        require(self.data.train, "train", "set: the dataset to train on")
        require(
            "train" not in self.eval_datasets,
            "eval_datasets",
            'without the name "train", whose scores it would replace',
        )

    @property
    def datasets(self) -> dict[str, Any]:
        """The config's description of each, by name. `train` comes first."""
        top_level = {name: getattr(self.data, name) for name in ("train", "dev", "eval")}
        return {name: spec for name, spec in top_level.items() if spec} | self.eval_datasets
