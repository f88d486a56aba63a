"""From a loss to a parameter update: accumulation, noise, clipping, and the rate of each step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils import clip_grad_norm_, clip_grad_value_, get_total_norm

from returnn_runtime.config import call_user, require
from returnn_runtime.optim import build_optimizer


@dataclass(frozen=True)
class Position:
    """Where a training is. `step` counts batches over all epochs; `progress` is this epoch's share that is done."""

    epoch: int
    step: int
    progress: float | None = 0.0

    def keywords(self) -> dict[str, Any]:
        """As the config's functions receive it."""
        continuous = None if self.progress is None else self.epoch - 1 + self.progress
        return {"epoch": self.epoch, "global_train_step": self.step, "epoch_continuous": continuous}


@dataclass(frozen=True, kw_only=True)
class UpdaterOptions:
    optimizer: Any
    dynamic_learning_rate: Callable[..., float] | None = None
    accum_grad_multiple_step: int | Callable[..., int] = 1
    gradient_noise: float = 0.0
    gradient_clip: float = 0.0
    gradient_clip_global_norm: float = 0.0
    log_grad_norm: float | bool = False

    def __post_init__(self) -> None:
        for key in ("gradient_noise", "gradient_clip", "gradient_clip_global_norm", "log_grad_norm"):
            require(getattr(self, key) >= 0, key, "positive, or 0 for off")


class Updater:
    def __init__(self, options: UpdaterOptions, model: torch.nn.Module, initial_rate: float) -> None:
        self.options = options
        self.optimizer = build_optimizer(options.optimizer, model, initial_rate)
        self.rate = self._epoch_rate = initial_rate
        """The rate of the next update."""
        self._params = list(model.parameters())
        self._multipliers = [group.pop("learning_rate_multiplier", 1.0) for group in self.optimizer.param_groups]
        self._accumulated = 0

    def begin_epoch(self, rate: float, position: Position) -> None:
        """Gradients that the last epoch left over are thrown away, as a resumed run would not have them."""
        self._epoch_rate, self._accumulated = rate, 0
        self.move_to(position)

    def move_to(self, position: Position) -> None:
        self.rate = self._epoch_rate
        if dynamic := self.options.dynamic_learning_rate:
            self.rate = float(call_user(dynamic, learning_rate=self._epoch_rate, **position.keywords()))
        for group, multiplier in zip(self.optimizer.param_groups, self._multipliers, strict=True):
            group["lr"] = self.rate * multiplier

    def backward(self, objective: torch.Tensor, position: Position) -> bool:
        """Add the gradient of `objective` to those since the last update. True if the next update is due."""
        if not self._accumulated:
            for param in self._params:
                param.grad = None
        torch.autograd.backward(objective)
        self._accumulated += 1
        wanted = self.options.accum_grad_multiple_step
        return self._accumulated >= (int(call_user(wanted, **position.keywords())) if callable(wanted) else wanted)

    def update(self) -> dict[str, float]:
        """Step the optimizer. Returns the gradient's norm before clipping, by name, if `log_grad_norm` asks for it."""
        options, norms = self.options, {}
        grads = [param.grad for param in self._params if param.grad is not None]
        if options.log_grad_norm:
            order = 2.0 if options.log_grad_norm is True else options.log_grad_norm
            norms[f"grad_norm:p{order:g}"] = get_total_norm(grads, order).item()
        if spread := options.gradient_noise:
            for grad in grads:
                grad += torch.nn.init.trunc_normal_(torch.empty_like(grad), std=spread, a=-2 * spread, b=2 * spread)
        if options.gradient_clip:
            clip_grad_value_(self._params, options.gradient_clip)
        if options.gradient_clip_global_norm:
            clip_grad_norm_(self._params, options.gradient_clip_global_norm)
        self.optimizer.step()
        self._accumulated = 0
        return norms
