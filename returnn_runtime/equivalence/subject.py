"""One of the two models, of either kind, and a run of it."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np
import torch

from returnn_runtime.equivalence.draws import Draws
from returnn_runtime.equivalence.values import Leaf, leaves
from returnn_runtime.frontend import RunCtx
from returnn_runtime.modules import Module
from returnn_runtime.modules.bridge import for_engine, wrapped_pt_module_to_rf_module
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.training.seeding import seed_generators

Call = Callable[[Any, dict[str, Any]], Any]


@dataclass(frozen=True)
class Run:
    inputs: dict[str, Any]
    outputs: list[Leaf]
    seen: list[tuple[str, Leaf]]
    """The first tensor of each call of a module, in the order in which they returned."""
    draws: Draws
    next_numbers: dict[str, float]
    """Those of the generators that are seeded, and not recorded."""


class Subject:
    def __init__(self, model: Module | torch.nn.Module, call: Call | None) -> None:
        self._model, self._call, self._torch = model, call or _call_by_signature, for_engine(model)
        paths = self._torch.named_modules(remove_duplicate=False)
        self.modules = {path: wrapped_pt_module_to_rf_module(module) or module for path, module in paths}
        self.tensors: dict[str, torch.Tensor] = dict(self._torch.named_parameters(remove_duplicate=False))
        self.tensors |= dict(self._torch.named_buffers(remove_duplicate=False))
        self._paths = {id(module): path for path, module in reversed(self.modules.items())}

    @property
    def uses_rf(self) -> bool:
        return any(isinstance(module, Module) for module in self.modules.values())

    def owner(self, name: str) -> Any:
        return self.modules.get(name.rpartition(".")[0])

    @contextmanager
    def lent(self, *, train: bool) -> Iterator[None]:
        """Afterwards the model is as it was."""
        saved = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        modes = {module: module.training for module in self._torch.modules()}
        self._torch.train(train)
        try:
            with RunCtx(stage="train_step", train_flag=train).active():
                yield
        finally:
            self.assign(saved)
            for module, mode in modes.items():
                module.training = mode

    def assign(self, values: Mapping[str, torch.Tensor]) -> None:
        with torch.no_grad():
            for name, value in values.items():
                self.tensors[name].copy_(value)

    def locate(self) -> str:
        """The innermost module on the stack."""
        frame: FrameType | None = sys._getframe()
        while frame and id(frame.f_locals.get("self")) not in self._paths:
            frame = frame.f_back
        return self._paths[id(frame.f_locals["self"])] if frame else ""

    def run(self, inputs: Mapping[str, Any], draws: Draws, seed: int) -> Run:
        own, seen = {key: _tracked(value) for key, value in inputs.items()}, list[tuple[str, Leaf]]()

        def note(path: str, *arguments: Any) -> None:
            for leaf in islice(leaves(arguments[-1]), 1):
                seen.append((path, replace(leaf, raw=leaf.raw.detach().clone())))  # it may be changed in place

        with ExitStack() as hooks:
            for path in self._paths.values():
                hooks.callback(self.modules[path].register_forward_hook(partial(note, path)).remove)
            seed_generators(seed)
            with draws:
                output = self._call(self._model, {key: _copied(value) for key, value in own.items()})
        numbers = {"numpy.random": np.random.random(), "random": random.random()}
        return Run(own, list(leaves(output)), seen, draws, numbers)


def _tracked(value: Any) -> Any:
    return _with_raw(value, lambda raw: raw.detach().requires_grad_(raw.is_floating_point()))


def _copied(value: Any) -> Any:
    return _with_raw(value, torch.clone)


def _with_raw(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, Tensor):
        return value.holding(_with_raw(value.raw, change))
    return change(value) if isinstance(value, torch.Tensor) else value


def _call_by_signature(model: Any, inputs: dict[str, Any]) -> Any:
    """By name if the names fit, and else in order. Required parameters that are left get the time dimensions."""
    is_torch = isinstance(model, torch.nn.Module)
    everything = inspect.signature(model.forward if is_torch else model.__call__).parameters.values()
    parameters = {each.name: each for each in everything if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    convert = _for_torch if is_torch else lambda value: value
    if len(parameters) < len(inputs) and not inputs.keys() <= parameters.keys():
        return model(*map(convert, inputs.values()))
    given = inputs if inputs.keys() <= parameters.keys() else dict(zip(parameters, inputs.values(), strict=False))
    lacking = [name for name, each in parameters.items() if name not in given and each.default is each.empty]
    tensors = [value for value in inputs.values() if isinstance(value, Tensor)]
    times = dict.fromkeys(dim for tensor in tensors for dim in tensor.dims if dim.need_masking())
    given = given | dict(zip(lacking, times, strict=False))
    return model(**{name: convert(value) for name, value in given.items()})


def _for_torch(value: Any) -> Any:
    if isinstance(value, Dim):
        return value.dimension or value.dyn_size.long()
    return value.raw if isinstance(value, Tensor) else value
