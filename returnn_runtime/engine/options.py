"""What each task reads from the config. A field's name is its config key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from returnn_runtime.batching import BatchLimits
from returnn_runtime.batching.every_key import EveryKey
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.batching.limits import Limit
from returnn_runtime.batching.replacements import for_stage
from returnn_runtime.config import require
from returnn_runtime.config.dialect import RETURNN, Dialect
from returnn_runtime.engine.loading import LoadingOptions
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.monitoring.monitor import MonitorOptions
from returnn_runtime.training.optimizers import OptimizerOptions
from returnn_runtime.training.precision import PrecisionOptions
from returnn_runtime.training.schedule import ScheduleOptions
from returnn_runtime.training.step import ordinary, without_optimizer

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
    _dialect: Dialect = RETURNN  # no key for users

    @property
    def dialect(self) -> Dialect:
        return self._dialect

    def inputs(self, device: torch.device, *, for_inference: bool = False) -> ExternData:
        if self.dialect.reads_every_key:
            return EveryKey(device)
        return ExternData(self.extern_data, device, for_inference=for_inference)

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
            random_chunk_start=self.dialect.starts_chunks_at_random,
            drop_last=self.dialect.drops_last_batch,
        )


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    """What is done with each batch."""

    optimizers: OptimizerOptions
    precision: PrecisionOptions
    train_step: Function | None = None
    custom_training_step: Function | None = None
    epoch_start: Function | None = None
    epoch_end: Function | None = None
    calculate_exp_loss: bool = False

    def __post_init__(self) -> None:
        if not self.custom_training_step:
            require(self.train_step, "train_step", "set: the function that marks the losses of a batch")
            require(len(self.optimizers.specs) == 1, "custom_training_step", "set, as there are several optimizers")

    def function(self, *, is_training: bool) -> Function:
        if self.custom_training_step and (is_training or not self.train_step):
            return self.custom_training_step
        assert self.train_step
        return ordinary(self.train_step) if is_training else without_optimizer(self.train_step)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What holds for all epochs."""

    monitor: MonitorOptions
    get_epoch_config: Function | None = None
    torch_distributed: dict[str, Any] | None = None
    torch_compile: bool | dict[str, Any] = False
    save_state_every_seconds: float | None = 900.0

    def __post_init__(self) -> None:
        require((self.save_state_every_seconds or 0) >= 0, "save_state_every_seconds", "positive, or 0 for never")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    model: ModelOptions
    step: StepOptions
    data: DataOptions
    schedule: ScheduleOptions
    run: RunOptions
    eval_datasets: dict[str, Any] = field(default_factory=dict)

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
