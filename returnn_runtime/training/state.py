"""The contents of RETURNN's model and optimizer files."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import torch

from returnn_runtime.config.nested import are_same
from returnn_runtime.errors import DataError

__all__ = ["describe_optimizer", "restore_optimizer"]


def describe_optimizer(optimizer: torch.optim.Optimizer, model: torch.nn.Module, options: Any) -> dict[str, Any]:
    return {
        "optimizer": optimizer.state_dict(),
        "optimizer_class_name": type(optimizer).__name__,
        "optimizer_opts": _plain(options),
        "param_names": [name for group in _group_names(optimizer, model) for name in group],
        "param_dtypes": [str(param.dtype) for param in _parameters(optimizer)],
        "state_on_cpu": _kept_on_cpu(optimizer),
    }


def edited_options(content: Mapping[str, Any], options: Mapping[str, Any]) -> set[str]:
    """The keys in which `options` differ from those that an optimizer file's content was made with."""
    old, new = content.get("optimizer_opts"), _plain(dict(options))
    if not isinstance(old, Mapping):
        return set(new)
    return {key for key in {*old, *new} if not are_same(old.get(key), new.get(key))}


def restore_optimizer(
    optimizer: torch.optim.Optimizer,
    model: torch.nn.Module,
    content: Mapping[str, Any],
    file: str,
    *,
    keeping: Iterable[str] = (),
) -> None:
    """Load an optimizer file's content, but for the options in `keeping`. Parameters are matched by name."""
    state = content.get("optimizer", content)
    kind = type(optimizer).__name__
    if (saved_kind := content.get("optimizer_class_name", kind)) != kind:
        raise DataError(f"{file} holds the state of {saved_kind}, but the optimizer is now {kind}.")
    if names := content.get("param_names"):
        state = _matched(state, names, _group_names(optimizer, model), model, file)
    keys = {"eps" if key == "epsilon" else key for key in keeping} - {"params"}
    kept = [{key: group[key] for key in keys & group.keys()} for group in optimizer.param_groups]
    optimizer.load_state_dict(state)
    for group, options in zip(optimizer.param_groups, kept, strict=True):
        group.update(options)
    if "param_dtypes" in content:
        _undo_casts(optimizer, state, content["param_dtypes"], content["state_on_cpu"])


def _matched(
    state: Mapping[str, Any], names: Sequence[str], wanted: list[list[str]], model: torch.nn.Module, file: str
) -> dict[str, Any]:
    """`state` with the groups `wanted`. As in RETURNN, frozen parameters may be new, and any may be gone."""
    trained = {name for name, param in model.named_parameters() if param.requires_grad}
    saved = [{names[index] for index in group["params"]} for group in state["param_groups"]]
    if [trained & group for group in saved] != [trained.intersection(group) for group in wanted]:
        raise DataError(
            f"{file} groups other parameters than the optimizer does now. Was the model or weight_decay changed? "
            "To keep only the weights, start a new training with import_model_train_epoch1."
        )
    members = dict.fromkeys(chain(*wanted))
    indices = {name: index for index, name in enumerate(dict.fromkeys([*names, *members]))}
    gone = {indices[name] for name in names if name not in members}
    groups = [
        {**group, "params": [indices[name] for name in own]}
        for group, own in zip(state["param_groups"], wanted, strict=True)
    ]
    own_state = {key: value for key, value in state["state"].items() if key not in gone}
    return {**state, "param_groups": groups, "state": own_state}


def _undo_casts(
    optimizer: torch.optim.Optimizer, state: Mapping[str, Any], dtypes: Sequence[str], on_cpu: Sequence[str]
) -> None:
    """Torch gives all state its parameter's dtype and device.

    That spoils counters and float32 copies of 16-bit weights, and makes NAdam wait for the GPU in each step.
    """
    indices = chain(*(group["params"] for group in state["param_groups"]))
    for index, param in zip(indices, _parameters(optimizer), strict=True):
        if index in state["state"] and dtypes[index] == str(param.dtype):
            loaded = optimizer.state[param]
            for key, value in state["state"][index].items():
                if torch.is_tensor(value) and torch.is_tensor(cast := loaded.get(key)) and cast.dtype == param.dtype:
                    is_right = value.dtype == cast.dtype and key not in on_cpu
                    loaded[key] = cast if is_right else value.to("cpu" if key in on_cpu else cast.device)


def _kept_on_cpu(optimizer: torch.optim.Optimizer) -> list[str]:
    """The keys of state that is on the CPU, though its parameter is not."""
    states = (optimizer.state.get(param, {}) for param in _parameters(optimizer) if not param.is_cpu)
    return sorted({key for state in states for key, value in state.items() if torch.is_tensor(value) and value.is_cpu})


def _parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _group_names(optimizer: torch.optim.Optimizer, model: torch.nn.Module) -> list[list[str]]:
    names = {param: name for name, param in model.named_parameters()}
    return [[names[param] for param in group["params"]] for group in optimizer.param_groups]


def _plain(value: Any) -> Any:
    """`value` with classes and functions replaced by their names, so that the file loads with `weights_only`."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    return f"{value.__module__}.{value.__qualname__}" if hasattr(value, "__qualname__") else repr(value)
