"""The contents of RETURNN's model and optimizer files."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from returnn_runtime.errors import DataError

__all__ = ["describe_optimizer", "restore_optimizer"]


def describe_optimizer(optimizer: torch.optim.Optimizer, model: torch.nn.Module, options: Any) -> dict[str, Any]:
    return {
        "optimizer": optimizer.state_dict(),
        "optimizer_class_name": type(optimizer).__name__,
        "optimizer_opts": _plain(options),
        "param_names": [name for group in _group_names(optimizer, model) for name in group],
    }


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
        wanted = _group_names(optimizer, model)
        saved = [[names[index] for index in group["params"]] for group in state["param_groups"]]
        if list(map(sorted, saved)) != list(map(sorted, wanted)):
            raise DataError(
                f"{file} groups other parameters than the optimizer does now. Was the model or weight_decay changed? "
                "To keep only the weights, start a new training with import_model_train_epoch1."
            )
        indices = {name: index for index, name in enumerate(names)}
        groups = [
            {**group, "params": [indices[name] for name in members]}
            for group, members in zip(state["param_groups"], wanted, strict=True)
        ]
        state = {**state, "param_groups": groups}
    keys = {"eps" if key == "epsilon" else key for key in keeping} - {"params"}
    kept = [{key: group[key] for key in keys & group.keys()} for group in optimizer.param_groups]
    optimizer.load_state_dict(state)
    for group, options in zip(optimizer.param_groups, kept, strict=True):
        group.update(options)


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
