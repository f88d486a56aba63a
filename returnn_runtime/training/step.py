"""What a `custom_training_step` is given. The ordinary `train_step` runs through the same."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Self

import torch

from returnn_runtime.config import call_user
from returnn_runtime.distributed.team import Team
from returnn_runtime.errors import ConfigError
from returnn_runtime.frontend import RunCtx
from returnn_runtime.frontend.masking import sum_values
from returnn_runtime.modules.bridge import for_user
from returnn_runtime.tensor import Tensor, TensorDict
from returnn_runtime.training.optimizers import SOLE
from returnn_runtime.training.precision import Precision
from returnn_runtime.training.readout import StepReport
from returnn_runtime.training.scores import Measure
from returnn_runtime.training.updater import Updater

__all__ = ["Optimization", "TrainingState"]


@dataclass(slots=True)
class Step:
    """The engine's side of one step. The user's function sees it through a `TrainingState`."""

    report: StepReport
    context: RunCtx
    updaters: Mapping[str, Updater]
    precision: Precision
    user_state: dict[str, Any]
    team: Team
    open_blocks: list[Updater] = field(default_factory=list)
    has_updated: bool = False
    module: torch.nn.Module = field(init=False)
    """The model as torch sees it. The user's function may get an `rf.Module`."""

    def run(self, function: Callable[..., object], model: torch.nn.Module, inputs: TensorDict) -> None:
        """Fills `report`."""
        self.module = model
        with self.context.active(), self.precision.computing():
            inputs = self.precision.cast(inputs)
            call_user(function, model=for_user(model), extern_data=inputs, training_state=TrainingState(self))
        marked = {
            name: Measure(loss.total, loss.count, not loss.as_error, loss.is_trained and loss.use_normalized_loss)
            for name, loss in self.context.losses.items()
        }
        if clash := self.report.measures.keys() & marked.keys():
            raise ConfigError(f"The score {min(clash)!r} was both marked as a loss and reported.")
        self.report.measures = marked | self.report.measures

    def update(self, name: str, gradients: list[torch.Tensor]) -> None:
        with self.precision.updating():
            norms = self.updaters[name].update(gradients, self.report)
        self.has_updated = True
        if norms.logged:
            key, norm = norms.logged
            self.report.add(key if name == SOLE else f"{name}:{key}", Measure(norm))
        if norms.checked is not None:
            self.report.add_gradient_norm("the update" if name == SOLE else repr(name), norms.checked)


class TrainingState:
    """One step of a training, or of an evaluation. `state` is a dict that is saved with the optimizers."""

    def __init__(self, step: Step) -> None:
        self._step = step

    @property
    def step(self) -> int:
        """The number of batches before this one, over all epochs."""
        return self._step.context.step

    @property
    def epoch(self) -> int:
        return self._step.context.epoch

    @property
    def is_training(self) -> bool:
        """False on a dev set, where `optimize` does nothing and changes to `state` are dropped."""
        return self._step.context.train_flag

    @property
    def state(self) -> dict[str, Any]:
        return self._step.user_state

    @property
    def optimizers(self) -> Mapping[str, torch.optim.Optimizer]:
        return MappingProxyType({name: updater.optimizer for name, updater in self._step.updaters.items()})

    def optimize(self, name: str | None = None) -> "Optimization":
        """A block that collects gradients for the optimizer `name`, and updates it at its end if that is due."""
        updaters = self._step.updaters
        if name is None and len(updaters) == 1:
            [name] = updaters
        if name is None or name not in updaters:
            raise ConfigError(f"training_state.optimize got {name!r}, but the optimizers are {list(updaters)}.")
        return Optimization(self._step, name)

    def report(self, name: str, total: Any, count: Any = 1) -> None:
        """Add to the score `name`, which is the epoch's sum of `total` over its sum of `count`."""
        self._step.report.add(name, Measure(_summed(total), _summed(count)))


class Optimization:
    """A `with` block for one optimizer. Only its own parameters get gradients, and no other block's reach them."""

    def __init__(self, step: Step, name: str) -> None:
        self._step, self._name, self._updater = step, name, step.updaters[name]
        self._is_due = self._has_scaled = self._is_unscaled = self._is_averaged = False
        self._marked_before = 0

    def backward(self, loss: torch.Tensor | Tensor | None = None, *, retain_graph: bool = False) -> None:
        """Add the gradient of the sum of `loss`; by default, of what `mark_as_loss` was given within this block."""
        step, updater = self._step, self._updater
        if updater not in step.open_blocks or self._is_unscaled:
            raise ConfigError("backward belongs inside `with training_state.optimize(...)`, and before gradients().")
        if not step.context.train_flag:
            return
        if loss is None:
            objective = step.context.objective(self._marked_before)
            self._marked_before = len(step.context.losses)
        else:
            objective = sum_values(loss) if isinstance(loss, Tensor) else loss.sum() if loss.ndim else loss
        # Naming them spares the work for other optimizers' parameters, but rules out reentrant checkpointing.
        wanted = [p for p in updater.parameters.values() if p.requires_grad] if len(step.updaters) > 1 else None
        if wanted == []:  # all are frozen for now
            return
        with step.precision.updating():
            scaled = updater.scaler.scale(objective) if updater.scaler else objective
            torch.autograd.backward(scaled, retain_graph=retain_graph, inputs=wanted)
        self._has_scaled = True

    def gradients(self) -> dict[str, torch.Tensor]:
        """If this block ends in an update, its summed and unscaled gradients by name, to change in place; else none."""
        if not self._is_due:
            return {}
        if not self._is_averaged:
            self._step.team.average_gradients(list(self._updater.parameters.values()))
            self._is_averaged = True
        gradients, scaler = self._updater.gradients(), self._updater.scaler
        if scaler and gradients and not self._is_unscaled:
            scaler.unscale_(self._updater.optimizer)
        self._is_unscaled = True
        return gradients

    def __enter__(self) -> Self:
        step, updater = self._step, self._updater
        if any(not other.parameters.keys().isdisjoint(updater.parameters) for other in step.open_blocks):
            raise ConfigError(f"The block of {self._name!r} is inside one that has some of the same parameters.")
        step.open_blocks.append(updater)
        self._marked_before = len(step.context.losses)
        self._is_due = step.context.train_flag and updater.resume(step.report.position)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        step, updater = self._step, self._updater
        step.open_blocks.remove(updater)
        if error:  # which the step may catch, to pass over this batch
            updater.forget_gradients()
            if updater.scaler and self._is_unscaled and updater.gradients():
                updater.scaler.update()  # or it would refuse to unscale again
        elif step.context.train_flag:
            if updater.scaler and not self._has_scaled and updater.has_new_gradients():
                raise ConfigError(f"With a grad_scaler, the block of {self._name!r} must call its own backward.")
            if gradients := self.gradients():
                step.update(self._name, list(gradients.values()))
            else:
                updater.pause()


def ordinary(train_step: Callable[..., object]) -> Callable[..., None]:
    """The custom step that a config with only a `train_step` stands for."""

    def step(*, model: Any, extern_data: Any, training_state: TrainingState, **_: Any) -> None:
        def objective() -> torch.Tensor:
            call_user(train_step, model=model, extern_data=extern_data)
            return training_state._step.context.objective()

        with training_state.optimize() as optimization:
            if (ddp := training_state._step.team.wrapped(training_state._step.module)) is None:
                return optimization.backward(objective())
            optimization._is_averaged = True  # by DDP, while the backward pass is still running
            with nullcontext() if optimization._is_due else ddp.no_sync():
                return optimization.backward(ddp(objective))

    return step


def without_optimizer(train_step: Callable[..., object]) -> Callable[..., object]:
    """A `train_step` on a dev set."""
    return lambda *, model, extern_data, **_: call_user(train_step, model=model, extern_data=extern_data)


def _summed(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = sum_values(value)
    return value.detach().sum() if isinstance(value, torch.Tensor) else float(value)
