"""Global random generators that belong to one piece of work."""

import hashlib
import random
import sys
from collections.abc import Callable, Collection
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np


class OwnRandomState:
    """Within its blocks, `random`, `numpy.random` and torch go on from `seed`, whatever is drawn between them.

    So users' functions that draw from these give the same data again when an epoch is replayed.
    """

    def __init__(self, *seed: object) -> None:
        self._seed = int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:4], "big")
        self._parked: dict[str, Any] = {}
        self._watch: _TorchWatch | None = None

    def __enter__(self) -> None:
        self._swap(generators := _generators())
        if "torch" not in generators:  # many a function imports it only when it is called
            self._watch = _TorchWatch(lambda: self._swap(["torch"]))
            sys.meta_path = [self._watch, *sys.meta_path]  # a new list, as other threads may be going through the old

    def __exit__(self, *_: object) -> None:
        if self._watch:
            sys.meta_path, self._watch = [finder for finder in sys.meta_path if finder is not self._watch], None
        self._swap(self._parked)

    def _swap(self, names: Collection[str]) -> None:
        for name, (get_state, set_state, seed) in _generators().items():
            if name in names:
                parked, self._parked[name] = self._parked.get(name), get_state()
                seed(self._seed) if parked is None else set_state(parked)


class _TorchWatch:
    """An import hook that calls `then` as soon as torch is there. The import itself draws from no one's generators."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch" or self not in (finders := sys.meta_path):
            return None
        spec = next(filter(None, (other.find_spec(name, path) for other in finders[finders.index(self) + 1 :])), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                states = [(set_state, get_state()) for get_state, set_state, _ in _generators().values()]
                execute(module)
                for set_state, state in states:
                    set_state(state)
                self._then()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _generators() -> dict[str, tuple[Any, Any, Any]]:
    found: dict[str, tuple[Any, Any, Any]] = {
        "random": (random.getstate, random.setstate, random.seed),
        "numpy": (np.random.get_state, np.random.set_state, np.random.seed),
    }
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        found["torch"] = (generator.get_state, generator.set_state, generator.manual_seed)
    return found
