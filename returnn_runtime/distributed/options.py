"""The config's `torch_distributed`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from returnn_runtime.config import read_options
from returnn_runtime.config.behavior import holds_in
from returnn_runtime.errors import ConfigError

_WHERE = 'config["torch_distributed"]'
_CHOICES = {"reduce_type": ("grad", "grad_explicit", "param"), "dataset_distribution": ("random_seed_offset", "shard")}


@dataclass(frozen=True, kw_only=True)
class DistributedOptions:
    reduce_type: str = "grad"
    param_sync_step: int | None = None
    sync_on_cpu: bool = False
    sync_optimizer_state: bool = False
    sync_complete_frac: bool = False
    sync_at_epoch_end: bool = False
    dataset_distribution: str = "random_seed_offset"
    backend: str | None = None
    timeout_sec: float = 1800.0
    options: dict[str, Any] = field(default_factory=dict)
    """The arguments of `DistributedDataParallel`."""

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                raise ConfigError(f'{_WHERE}["{key}"] must be one of {", ".join(choices)}.')
        if self.averages_parameters and (self.param_sync_step or 0) < 1:
            raise ConfigError(f'{_WHERE}["param_sync_step"] must be at least 1: the updates between two averagings.')

    @classmethod
    def read(cls, values: Mapping[str, Any], behavior_version: int) -> Self:
        defaults = {flag: holds_in(behavior_version, flag) for flag in ("sync_complete_frac", "sync_at_epoch_end")}
        return read_options(cls, defaults | {key: value for key, value in values.items() if value is not None}, _WHERE)

    @property
    def averages_parameters(self) -> bool:
        return self.reduce_type == "param"
