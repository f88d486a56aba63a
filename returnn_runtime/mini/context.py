"""MiniReturnn's run context, on plain torch tensors."""

from dataclasses import dataclass
from typing import Any

import torch

from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as


@known_as("returnn.torch.context")
@dataclass
class Loss:
    loss: torch.Tensor
    name: str
    scale: float = 1.0
    inv_norm_factor: torch.Tensor | None = None


@known_as("returnn.torch.context")
class RunCtx:
    """Lasts for an epoch's training, its evaluation or a forward run. Users' code may set attributes of its own on it.

    `stage` is "load" in `get_model`, "train_step" (on dev sets too) or "forward_step".
    """

    def __init__(self, *, device: str, stage: str, engine: Any, epoch: int) -> None:
        self.device, self.stage, self.engine, self.epoch = device, stage, engine, epoch
        self.global_step: int | None = None
        self.losses: dict[str, Loss] = {}

    def init_step(self, global_step: int) -> None:
        self.global_step, self.losses = global_step, {}

    def mark_as_loss(
        self, loss: torch.Tensor, name: str, *, scale: float = 1.0, inv_norm_factor: torch.Tensor | None = None
    ) -> None:
        """Train on `scale * loss / inv_norm_factor`. The score is the sum of `loss` over the sum of that factor."""
        if self.stage != "train_step":
            raise ConfigError(f"mark_as_loss belongs in train_step, but was called in the stage {self.stage!r}.")
        if name in self.losses:
            raise ConfigError(f"mark_as_loss was called twice with the name {name!r} in one step.")
        if not torch.is_tensor(loss) or loss.numel() != 1:
            given = f"has the shape {tuple(loss.shape)}" if torch.is_tensor(loss) else f"is {loss!r:.100}"
            raise ConfigError(f"The loss {name!r} must be a tensor of one number, but {given}. Pass its sum.")
        self.losses[name] = Loss(loss, name, scale, inv_norm_factor)

    def total_loss(self) -> torch.Tensor:
        terms = (each.loss * each.scale / (each.inv_norm_factor or 1) for each in self.losses.values() if each.scale)
        return sum(terms, torch.zeros((), device=self.device))


# Not a context variable: a checkpointed module asks for it during backward, in another thread and after its step.
_current: list[RunCtx] = []


def get_run_ctx() -> RunCtx:
    if not _current:
        raise ConfigError(
            "returnn.torch.context has a run context only for a step that takes `data` and `run_ctx`. "
            "With `extern_data`, use returnn.frontend.get_run_ctx(). Outside a run, call init_forward_step_run_ctx."
        )
    return _current[0]


def begin(stage: str, device: str, engine: Any, epoch: int) -> None:
    _current[:] = [RunCtx(stage=stage, device=device, engine=engine, epoch=epoch)]


def init_load_run_ctx(device: str, engine: Any, epoch: int) -> None:
    begin("load", device, engine, epoch)


def init_train_step_run_ctx(device: str, engine: Any, epoch: int) -> None:
    begin("train_step", device, engine, epoch)


def init_forward_step_run_ctx(device: str, engine: Any, epoch: int) -> None:
    begin("forward_step", device, engine, epoch)


def reset_run_ctx() -> None:
    _current.clear()
