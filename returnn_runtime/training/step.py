"""What a `custom_training_step` is given. The ordinary `train_step` runs through the same."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

import torch

from returnn_runtime.config import call_user
from returnn_runtime.errors import ConfigError
from returnn_runtime.frontend import RunCtx
from returnn_runtime.frontend.masking import sum_values
from returnn_runtime.tensor import Tensor
from returnn_runtime.training.optimizers import SOLE
from returnn_runtime.training.precision import Precision
from returnn_runtime.training.readout import StepReport
from returnn_runtime.training.scores import Measure
from returnn_runtime.training.updater import Updater

__all__ = ["Optimization", "TrainingState"]


class TrainingState:
    """One step of a training, or of an evaluation. `state` is a dict that is saved with the optimizers."""

    def __init__(
        self,
        report: StepReport,
        context: RunCtx,
        updaters: Mapping[str, Updater],
        precision: Precision,
        state: dict[str, Any],
    ) -> None:
        self._report, self._context, self._updaters, self._precision = report, context, updaters, precision
        self._state = state
        self._open: list[Updater] = []
        self._has_updated = False

    @property
    def step(self) -> int:
        """The number of batches before this one, over all epochs."""
        return self._context.step

    @property
    def epoch(self) -> int:
        return self._context.epoch

    @property
    def is_training(self) -> bool:
        """False on a dev set, where `optimize` does nothing and changes to `state` are dropped."""
        return self._context.train_flag

    @property
    def state(self) -> dict[str, Any]:
        return self._state

    @property
    def optimizers(self) -> Mapping[str, torch.optim.Optimizer]:
        return MappingProxyType({name: updater.optimizer for name, updater in self._updaters.items()})

    def optimize(self, name: str | None = None) -> "Optimization":
        """A block that collects gradients for the optimizer `name`, and updates it at its end if that is due."""
        if name is None and len(self._updaters) == 1:
            [name] = self._updaters
        if name is None or name not in self._updaters:
            raise ConfigError(f"training_state.optimize got {name!r}, but the optimizers are {list(self._updaters)}.")
        return Optimization(self, name)

    def report(self, name: str, total: Any, count: Any = 1) -> None:
        """Add to the score `name`, which is the epoch's sum of `total` over its sum of `count`."""
        self._add(name, Measure(_summed(total), _summed(count)))

    def _add(self, name: str, measure: Measure) -> None:
        if before := self._report.measures.get(name):
            measure = measure._replace(total=before.total + measure.total, count=before.count + measure.count)
        self._report.measures[name] = measure


class Optimization:
    """A `with` block for one optimizer. Only its own parameters get gradients, and no other block's reach them."""

    def __init__(self, owner: TrainingState, name: str) -> None:
        self._owner, self._name, self._updater = owner, name, owner._updaters[name]
        self._is_due = self._has_scaled = self._is_unscaled = False
        self._marked_before = 0

    def backward(self, loss: torch.Tensor | Tensor | None = None, *, retain_graph: bool = False) -> None:
        """Add the gradient of the sum of `loss`; by default, of what `mark_as_loss` was given within this block."""
        owner, updater = self._owner, self._updater
        if updater not in owner._open or self._is_unscaled:
            raise ConfigError("backward belongs inside `with training_state.optimize(...)`, and before gradients().")
        if not owner.is_training:
            return
        if loss is None:
            objective = owner._context.objective(self._marked_before)
            self._marked_before = len(owner._context.losses)
        else:
            objective = sum_values(loss) if isinstance(loss, Tensor) else loss.sum() if loss.ndim else loss
        # Naming them spares the work for other optimizers' parameters, but rules out reentrant checkpointing.
        wanted = [p for p in updater.parameters.values() if p.requires_grad] if len(owner._updaters) > 1 else None
        if wanted == []:  # all are frozen for now
            return
        with owner._precision.updating():
            scaled = updater.scaler.scale(objective) if updater.scaler else objective
            torch.autograd.backward(scaled, retain_graph=retain_graph, inputs=wanted)
        self._has_scaled = True

    def gradients(self) -> dict[str, torch.Tensor]:
        """If this block ends in an update, its summed and unscaled gradients by name, to change in place; else none."""
        if not self._is_due:
            return {}
        gradients, scaler = self._updater.gradients(), self._updater.scaler
        if scaler and gradients and not self._is_unscaled:
            scaler.unscale_(self._updater.optimizer)
        self._is_unscaled = True
        return gradients

    def __enter__(self) -> Self:
        owner, updater = self._owner, self._updater
        if any(not other.parameters.keys().isdisjoint(updater.parameters) for other in owner._open):
            raise ConfigError(f"The block of {self._name!r} is inside one that has some of the same parameters.")
        owner._open.append(updater)
        self._marked_before = len(owner._context.losses)
        self._is_due = owner.is_training and updater.resume(owner._report.position)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        owner, updater = self._owner, self._updater
        owner._open.remove(updater)
        if error:  # which the step may catch, to pass over this batch
            updater.forget_gradients()
            if updater.scaler and self._is_unscaled and updater.gradients():
                updater.scaler.update()  # or it would refuse to unscale again
        elif owner.is_training:
            if updater.scaler and not self._has_scaled and updater.has_new_gradients():
                raise ConfigError(f"With a grad_scaler, the block of {self._name!r} must call its own backward.")
            if gradients := self.gradients():
                self._update(list(gradients.values()))
            else:
                updater.pause()

    def _update(self, gradients: list[torch.Tensor]) -> None:
        owner = self._owner
        with owner._precision.updating():
            norms = self._updater.update(gradients, owner._report.position)
        owner._has_updated = True
        if norms.logged:
            key, norm = norms.logged
            owner._add(key if self._name == SOLE else f"{self._name}:{key}", Measure(norm))
        if norms.checked is not None:
            label = "the update" if self._name == SOLE else repr(self._name)
            before = owner._report.gradient_norms.get(label)
            owner._report.gradient_norms[label] = norms.checked if before is None else before + norms.checked


def run_step(step: Callable[..., object], model: torch.nn.Module, inputs: Any, state: TrainingState) -> bool:
    """Fills the report of `state`. True if an optimizer was updated."""
    with state._context.active(), state._precision.computing():
        call_user(step, model=model, extern_data=state._precision.cast(inputs), training_state=state)
    measures = state._report.measures
    marked = {
        name: Measure(loss.total, loss.count, not loss.as_error, loss.is_trained and loss.use_normalized_loss)
        for name, loss in state._context.losses.items()
    }
    if clash := measures.keys() & marked.keys():
        raise ConfigError(f"The score {min(clash)!r} was both marked as a loss and reported.")
    state._report.measures = marked | measures
    return state._has_updated


def ordinary(train_step: Callable[..., object]) -> Callable[..., None]:
    """The custom step that a config with only a `train_step` stands for."""

    def step(*, model: torch.nn.Module, extern_data: Any, training_state: TrainingState, **_: Any) -> None:
        with training_state.optimize() as optimization:
            call_user(train_step, model=model, extern_data=extern_data)
            optimization.backward()

    return step


def without_optimizer(train_step: Callable[..., object]) -> Callable[..., object]:
    """A `train_step` on a dev set."""
    return lambda *, model, extern_data, **_: call_user(train_step, model=model, extern_data=extern_data)


def _summed(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = sum_values(value)
    return value.detach().sum() if isinstance(value, torch.Tensor) else float(value)
