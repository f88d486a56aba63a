"""What users' code finds as `run_ctx.engine`."""

from contextlib import ExitStack
from typing import Any

import torch

from returnn_runtime.config import Config
from returnn_runtime.datasets.factory import init_dataset
from returnn_runtime.workers import OwnRandomState


class EngineView:
    """The attributes of MiniReturnn's engine that real setups use, private ones too. Only `_model` may be set."""

    def __init__(self, config: Config, datasets: dict[str, Any], resources: ExitStack) -> None:
        self.config = config
        self.epoch, self._train_step, self._device = 0, 0, "cpu"
        self._model: torch.nn.Module | None = None
        self._specs, self._resources = datasets, resources
        self._opened: dict[str, Any] = {}

    @property
    def train_dataset(self) -> Any:
        return self._dataset("train")

    @property
    def forward_dataset(self) -> Any:
        return self._dataset("forward")

    def _dataset(self, name: str) -> Any:
        """A copy for looking at, as the one that is read may be in another process. None in the other task."""
        if name in self._specs and name not in self._opened:
            with OwnRandomState("open"):
                dataset = init_dataset(self._specs[name], default_kwargs={"name": name})
            self._opened[name] = dataset if dataset is self._specs[name] else self._resources.enter_context(dataset)
        return self._opened.get(name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"run_ctx.engine has no {name} in Merope. docs/mini-returnn.md lists what it has.")
