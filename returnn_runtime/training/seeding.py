"""Seeds that follow from the position in the training, so that a resumed run draws what an unbroken one does."""

import hashlib
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from returnn_runtime.frontend import set_random_seed


def seed_for_model(epoch: int, step: int, random_seed: int) -> None:
    """Seed torch and `rf.init` as RETURNN does before `get_model`, which gives the same initial parameters."""
    set_random_seed((193939 * epoch + 19937 * step + 27644437 * random_seed + 479001599) % 2**31)


def seed_generators(*position: int) -> None:
    """Seed the global generators of torch, NumPy and Python from a position such as (epoch, step, random_seed)."""
    digest = hashlib.sha256(b"".join(number.to_bytes(8, "big", signed=True) for number in position)).digest()
    seed = int.from_bytes(digest[:4], "big")
    set_random_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def generator_states(device: torch.device) -> dict[str, Any]:
    """Those of all global generators, in a form that loads with `weights_only`."""
    numpy = dict(np.random.get_state(legacy=False))
    numpy["state"] = {key: np.asarray(value).tolist() for key, value in numpy["state"].items()}
    states = {"torch": torch.get_rng_state(), "numpy": numpy, "random": random.getstate()}
    return states | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {})


def restore_generators(states: Mapping[str, Any], device: torch.device) -> None:
    torch.set_rng_state(states["torch"])
    np.random.set_state(states["numpy"])
    random.setstate(states["random"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"], device)
