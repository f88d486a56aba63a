"""From one optimizer's gradients to its update: accumulation, scaling, noise and clipping."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.amp import GradScaler
from torch.nn import Parameter
from torch.nn.utils import clip_grad_value_, clip_grads_with_norm_

from returnn_runtime.config import call_user, require
from returnn_runtime.config.nested import are_same
from returnn_runtime.errors import TrainingError
from returnn_runtime.log import logger
from returnn_runtime.training.position import Position
from returnn_runtime.training.readout import StepReport


@dataclass(frozen=True, kw_only=True)
class UpdaterOptions:
    accum_grad_multiple_step: int | Callable[..., int] = 1
    gradient_noise: float = 0.0
    gradient_clip: float = 0.0
    gradient_clip_global_norm: float = 0.0
    log_grad_norm: float | bool = False
    num_allowed_consec_invalid_gradient_steps: int | None = None
    stop_on_nonfinite_train_score: bool = True

    def __post_init__(self) -> None:
        for key in ("gradient_noise", "gradient_clip", "gradient_clip_global_norm", "log_grad_norm"):
            require(getattr(self, key) >= 0, key, "positive, or 0 for off")


@dataclass(frozen=True, slots=True)
class Norms:
    """Of an update's gradient, still on the device: that for `log_grad_norm`, and one that must be finite."""

    logged: tuple[str, torch.Tensor] | None
    checked: torch.Tensor | None


class Updater:
    """Between `resume` and `pause` or `update`, the parameters hold this optimizer's gradients and no other's."""

    def __init__(
        self,
        options: UpdaterOptions,
        optimizer: torch.optim.Optimizer,
        parameters: Mapping[str, Parameter],
        scaler: GradScaler | None,
    ) -> None:
        self.options, self.optimizer, self.parameters, self.scaler = options, optimizer, parameters, scaler
        self._multipliers = [group.pop("learning_rate_multiplier", 1.0) for group in optimizer.param_groups]
        self._groups_as_built = [dict(group) for group in optimizer.param_groups]
        self._kept: dict[str, torch.Tensor] = {}
        self._versions: dict[str, int] = {}
        self._accumulated = self._invalid_in_a_row = 0

    @property
    def is_idle(self) -> bool:
        return not self._kept

    def set_rate(self, rate: float) -> None:
        for group, multiplier in zip(self.optimizer.param_groups, self._multipliers, strict=True):
            group["lr"] = rate * multiplier

    def forget_gradients(self) -> None:
        self._kept, self._accumulated = {}, 0

    def end_epoch(self, *, keeps_gradients: bool = False) -> None:
        """As in RETURNN, left-over gradients are thrown away, and invalid ones are counted anew."""
        self._accumulated = 0
        if not keeps_gradients:
            self._kept, self._invalid_in_a_row = {}, 0

    def take_over(self, old: "Updater") -> None:
        """The state of an optimizer of the same class. Some keep part of it in their groups, or under other keys."""
        dropped = set(old.parameters.values()) - set(self.parameters.values())
        self.optimizer.state.update({key: state for key, state in old.optimizer.state.items() if key not in dropped})
        groups = self.optimizer.param_groups
        if len(groups) == len(old.optimizer.param_groups):
            for group, ended, built in zip(groups, old.optimizer.param_groups, old._groups_as_built, strict=True):
                unedited = [key for key in ended.keys() - {"params"} if are_same(group.get(key), built.get(key))]
                group.update({key: ended[key] for key in unedited})
        self.load_state_dict(old.state_dict())

    def resume(self, position: Position) -> bool:
        """Begin to add one more step's gradients. True if the update is due after them."""
        for name, parameter in self.parameters.items():
            parameter.grad = self._kept.get(name)
        self._versions = {name: grad._version for name, grad in self._kept.items()} if self.scaler else {}
        wanted = self.options.accum_grad_multiple_step
        return self._accumulated + 1 >= (int(call_user(wanted, **position.keywords())) if callable(wanted) else wanted)

    def gradients(self) -> dict[str, torch.Tensor]:
        return {name: grad for name, parameter in self.parameters.items() if (grad := parameter.grad) is not None}

    def has_new_gradients(self) -> bool:
        """Whether anything was added since `resume`."""
        return {name: grad._version for name, grad in self.gradients().items()} != self._versions

    def pause(self) -> None:
        self._kept, self._accumulated = self.gradients(), self._accumulated + 1
        for parameter in self.parameters.values():
            parameter.grad = None

    def update(self, gradients: Sequence[torch.Tensor], report: StepReport) -> Norms:
        """Step the optimizer. A scaler must have unscaled the `gradients`."""
        options, logged, norm = self.options, None, None
        if options.log_grad_norm:
            order = 2.0 if options.log_grad_norm is True else options.log_grad_norm
            logged = f"grad_norm:p{order:g}", _norm(gradients, order)
        if spread := options.gradient_noise:
            for grad in gradients:
                grad += torch.nn.init.trunc_normal_(torch.empty_like(grad), std=spread, a=-2 * spread, b=2 * spread)
        if options.gradient_clip:
            clip_grad_value_(self.parameters.values(), options.gradient_clip)
        may_skip = options.num_allowed_consec_invalid_gradient_steps is not None
        is_checked = options.stop_on_nonfinite_train_score and not may_skip and not self.scaler
        if is_checked or may_skip or options.gradient_clip_global_norm:
            norm = _norm(gradients, 2.0)
        if options.gradient_clip_global_norm and norm is not None:
            clip_grads_with_norm_(self.parameters.values(), options.gradient_clip_global_norm, norm)
        if not may_skip or self._is_valid(norm, report):
            self.scaler.step(self.optimizer) if self.scaler else self.optimizer.step()
        if self.scaler:
            self.scaler.update()
        if logged and (may_skip or self.scaler) and not logged[1].isfinite():
            logged = None  # this update was skipped, which is no fault
        self.forget_gradients()
        return Norms(logged, norm if is_checked else None)

    def state_dict(self) -> dict[str, Any]:
        """All but the optimizer's own state."""
        scaler = self.scaler.state_dict() if self.scaler else None
        counts = {"accumulated": self._accumulated, "invalid_in_a_row": self._invalid_in_a_row}
        return {"scaler": scaler, "gradients": self._kept, **counts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self._kept = {name: grad.to(self.parameters[name].device) for name, grad in state["gradients"].items()}
        self._accumulated, self._invalid_in_a_row = state["accumulated"], state["invalid_in_a_row"]

    def _is_valid(self, norm: Any, report: StepReport) -> bool:
        self._invalid_in_a_row = 0 if norm.isfinite() else self._invalid_in_a_row + 1
        if not self._invalid_in_a_row:
            return True
        step, blame = report.position.step, f"The sequences of that step: {', '.join(report.tags)}"
        if self._invalid_in_a_row > (allowed := self.options.num_allowed_consec_invalid_gradient_steps or 0):
            raise TrainingError(
                f"Step {step} is update number {self._invalid_in_a_row} in a row with inf or nan in its "
                f'gradient, but config["num_allowed_consec_invalid_gradient_steps"] is {allowed}. {blame}'
            )
        logger.warning("The gradient of step %d has inf or nan, so its update is skipped. %s", step, blame)
        return False


def _norm(gradients: Sequence[torch.Tensor], order: float) -> torch.Tensor:
    """torch's `get_total_norm`, without the sorting by device that takes most of its time on a small model."""
    norms = torch._foreach_norm([grad.coalesce().values() if grad.is_sparse else grad for grad in gradients], order)
    device = norms[0].device
    total: torch.Tensor = torch.linalg.vector_norm(torch.stack([norm.to(device) for norm in norms]), order)
    return total
