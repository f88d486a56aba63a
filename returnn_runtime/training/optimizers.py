"""All optimizers of a training: the config's `optimizer`, or its `optimizers` by name."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch

from returnn_runtime.config import call_user, read_options, require
from returnn_runtime.errors import DataError
from returnn_runtime.optim.build import build_optimizer, select_parameters
from returnn_runtime.training.position import Position
from returnn_runtime.training.precision import Precision
from returnn_runtime.training.state import describe_optimizer, edited_options, restore_optimizer
from returnn_runtime.training.updater import Updater, UpdaterOptions

SOLE = "optimizer"
"""The name of a config's only optimizer."""

_OWN_OPTIONS = {field.name for field in fields(UpdaterOptions)}


@dataclass(frozen=True, kw_only=True)
class OptimizerOptions:
    updater: UpdaterOptions
    optimizer: Any = None
    optimizers: dict[str, Any] | None = None
    dynamic_learning_rate: Callable[..., float] | None = None

    def __post_init__(self) -> None:
        require(self.optimizer is not None or self.optimizers, "optimizer", 'set, such as to {"class": "adamw"}')
        require(self.optimizer is None or not self.optimizers, "optimizer", 'None where config["optimizers"] is set')

    @property
    def specs(self) -> dict[str, Any]:
        specs = self.optimizers or {SOLE: self.optimizer}
        return {name: {"class": spec} if callable(spec) else spec for name, spec in specs.items()}

    def where(self, name: str) -> str:
        return f'config["optimizers"]["{name}"]' if self.optimizers else 'config["optimizer"]'


class Optimizers:
    """They share one learning rate, of which each may take a multiple.

    They are always made with the first `rate`, which Lion's `decoupled_weight_decay` refers to.
    """

    def __init__(self, options: OptimizerOptions, model: torch.nn.Module, precision: Precision, rate: float) -> None:
        self._options, self._model, self._base_rate = options, model, rate
        self.updaters = {name: self._build(name, precision) for name in options.specs}
        self.rate = self._epoch_rate = rate
        """The rate of the next update."""

    def __iter__(self) -> Iterator[torch.optim.Optimizer]:
        return (updater.optimizer for updater in self.updaters.values())

    @property
    def is_idle(self) -> bool:
        return all(updater.is_idle for updater in self.updaters.values())

    def begin_epoch(self, rate: float, position: Position) -> None:
        self._epoch_rate = rate
        self.move_to(position)

    def move_to(self, position: Position) -> None:
        self.rate = self._epoch_rate
        if dynamic := self._options.dynamic_learning_rate:
            self.rate = float(call_user(dynamic, learning_rate=self._epoch_rate, **position.keywords()))
        for updater in self.updaters.values():
            updater.set_rate(self.rate)

    def end_epoch(self, *, keeps_gradients: bool = False) -> None:
        for updater in self.updaters.values():
            updater.end_epoch(keeps_gradients=keeps_gradients)

    def state_dict(self) -> dict[str, Any]:
        """For a sole optimizer, the keys of RETURNN's optimizer file, and `updaters`."""
        described = {
            name: describe_optimizer(updater.optimizer, self._model, self._options.specs[name])
            for name, updater in self.updaters.items()
        }
        own = {"updaters": {name: updater.state_dict() for name, updater in self.updaters.items()}}
        return own | ({"optimizers": described} if self._options.optimizers else described[SOLE])

    def load_state_dict(self, state: Mapping[str, Any], file: str) -> None:
        saved = state.get("optimizers", {SOLE: state})
        if saved.keys() != self.updaters.keys():
            raise DataError(f"{file} holds the state of {list(saved)}, but the config has {list(self.updaters)}.")
        for name, updater in self.updaters.items():
            edited = edited_options(saved[name], self._options.specs[name])
            restore_optimizer(updater.optimizer, self._model, saved[name], file, keeping=edited)
            if "updaters" in state:
                updater.load_state_dict(state["updaters"][name])

    def restage(self, options: OptimizerOptions, precision: Precision) -> None:
        """Go on under other options. An optimizer takes over the state of its namesake of the same class."""
        old_updaters, self._options = self.updaters, options
        self.updaters = {name: self._build(name, precision) for name in options.specs}
        for name, updater in self.updaters.items():
            if (before := old_updaters.get(name)) and type(before.optimizer) is type(updater.optimizer):
                updater.take_over(before)

    def _build(self, name: str, precision: Precision) -> Updater:
        spec, where = self._options.specs[name], self._options.where(name)
        options = self._options.updater
        if isinstance(spec, Mapping) and (own := {key: spec[key] for key in spec.keys() & _OWN_OPTIONS}):
            options = read_options(UpdaterOptions, vars(options) | own, where)
            spec = {key: value for key, value in spec.items() if key not in own}
        optimizer = build_optimizer(spec, self._model, self._base_rate, where)
        parameters = select_parameters(spec.get("params"), self._model, where)
        return Updater(options, optimizer, parameters, precision.scaler())
