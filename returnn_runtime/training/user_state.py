"""The dict that a custom step keeps, on its way into a file and back."""

import copy
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from returnn_runtime.errors import ConfigError

_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.Size)


def packed(state: dict[str, Any], *, must_be_plain: bool) -> dict[str, Any]:
    """Files are loaded onto the CPU, so this also lists the tensors that were not there."""
    for path, value in _leaves(state) if must_be_plain else ():
        _require_plain(value, path)
    on_device = [path for path, value in _leaves(state) if isinstance(value, torch.Tensor) and not value.is_cpu]
    return {"values": state, "on_device": on_device}


def unpacked(saved: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    on_device = set(saved["on_device"])
    for path, value in _leaves(state := dict(saved["values"])):
        if path in on_device:
            value.data = value.data.to(device)
    return state


def copied(state: dict[str, Any]) -> dict[str, Any]:
    """A deep copy, also of tensors that are part of a graph, which torch refuses."""
    computed = (value for _, value in _leaves(state) if isinstance(value, torch.Tensor) and not value.is_leaf)
    return copy.deepcopy(state, {id(value): value.detach().clone() for value in computed})


def _require_plain(value: Any, path: tuple[Any, ...]) -> None:
    strangers = [leaf for _, leaf in _leaves([*path, value]) if type(leaf) not in _PLAIN and not torch.is_tensor(leaf)]
    if strangers:
        where = "training_state.state" + "".join(f"[{key!r}]" for key in path)
        role = "is" if strangers[0] is value else "has a key"
        raise ConfigError(
            f"{where} {role} of type {type(strangers[0]).__name__}, which would not load again. "
            "Keep tensors, numbers and strings there, in lists, tuples and dicts."
        )


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if type(value) not in (dict, OrderedDict, list, tuple):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, (*path, key))
