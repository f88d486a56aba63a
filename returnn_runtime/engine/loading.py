"""The config's options on the processes that read data."""

import os
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.config import require
from returnn_runtime.errors import ConfigError
from returnn_runtime.workers import Workers
from returnn_runtime.workers.pool import DEFAULT_TIMEOUT

_READ = ("num_workers", "timeout")
_WITHOUT_EFFECT = (
    "multiprocessing_context",
    "persistent_workers",
    "pin_memory",
    "pin_memory_device",
    "prefetch_factor",
)


@dataclass(frozen=True, kw_only=True)
class LoadingOptions:
    data_workers: int | None = None
    torch_dataloader_opts: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require((self.data_workers or 0) >= 0, "data_workers", "at least 0")
        for key, value in self.torch_dataloader_opts.items():
            if key in _READ:
                require(isinstance(value, int | float) and value >= 0, f'torch_dataloader_opts"]["{key}', "at least 0")
            elif key not in _WITHOUT_EFFECT and value is not None:
                known = ", ".join(_READ + _WITHOUT_EFFECT)
                raise ConfigError(f'config["torch_dataloader_opts"]["{key}"] is not supported. There are {known}.')

    @property
    def lanes(self) -> int:
        return max(int(self.torch_dataloader_opts.get("num_workers", 1)), 1)

    def workers(self) -> Workers:
        """By default as many as this rank has CPUs. None is started before a dataset needs it."""
        count = self.data_workers
        if count is None:
            count = max(len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
        options = self.torch_dataloader_opts
        return Workers(
            count, has_lead=options.get("num_workers") != 0, timeout=options.get("timeout") or DEFAULT_TIMEOUT
        )
