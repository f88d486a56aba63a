"""Global random generators that belong to one piece of work."""

import hashlib
import random
import sys
from typing import Any

import numpy as np


class OwnRandomState:
    """Within its blocks, `random`, `numpy.random` and torch go on from `seed`, whatever is drawn between them.

    So users' functions that draw from these give the same data again when an epoch is replayed.
    """

    def __init__(self, *seed: object) -> None:
        self._seed = int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:4], "big")
        self._parked: dict[str, Any] = {}

    def __enter__(self) -> None:
        self._swap(seeds_the_rest=True)

    def __exit__(self, *_: object) -> None:
        self._swap(seeds_the_rest=False)

    def _swap(self, *, seeds_the_rest: bool) -> None:
        for name, (get_state, set_state, seed) in _generators().items():
            parked, self._parked[name] = self._parked.get(name), get_state()
            if parked is not None:
                set_state(parked)
            elif seeds_the_rest:
                seed(self._seed)


def _generators() -> dict[str, tuple[Any, Any, Any]]:
    found: dict[str, tuple[Any, Any, Any]] = {
        "random": (random.getstate, random.setstate, random.seed),
        "numpy": (np.random.get_state, np.random.set_state, np.random.seed),
    }
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        found["torch"] = (generator.get_state, generator.set_state, generator.manual_seed)
    return found
