"""From a config's `optimizer` to a torch optimizer with its parameter groups."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import Parameter
from torch.optim import Optimizer

from returnn_runtime.config import call_user
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache.cached_file import map_leaves
from returnn_runtime.modules.bridge import wrapped_pt_module_to_rf_module

_WHERE = 'config["optimizer"]'


def build_optimizer(spec: Any, model: torch.nn.Module, learning_rate: float, where: str = _WHERE) -> Optimizer:
    """`spec` is a dict of `class` and that class's arguments. It or a group may have `learning_rate_multiplier`."""
    if not isinstance(spec, Mapping) or "class" not in spec:
        raise ConfigError(f'{where} must be a dict with "class", such as {{"class": "adamw"}}, but is {spec!r:.100}.')
    options = dict(spec)
    cls = _optimizer_class(options.pop("class"), where)
    for key in options.keys() & {"lr", "learning_rate"}:
        raise ConfigError(
            f'{where}["{key}"] would be overwritten each step. Set config["learning_rate"] instead, and if need be a '
            "learning_rate_multiplier here."
        )
    if "epsilon" in options and "epsilon" not in inspect.signature(cls).parameters:
        options["eps"] = options.pop("epsilon")
    multiplier = options.pop("learning_rate_multiplier", 1)
    options["lr"] = learning_rate * multiplier
    groups = _groups(cls, options, model, where)
    for group in groups if multiplier != 1 else ():
        group["learning_rate_multiplier"] = multiplier * group.get("learning_rate_multiplier", 1)
    for entries in options, *groups:
        entries.update({key: map_leaves(value, _builtin) for key, value in entries.items() if key != "params"})
    try:
        return cls(groups, **options)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{where}: {error}") from error


def select_parameters(choice: Any, model: torch.nn.Module, where: str = _WHERE) -> dict[str, Parameter]:
    """Those at or below a name, or several, or those that a function of `model` gives. For None, all."""
    named = dict(model.named_parameters())
    if choice is None:
        return named
    if callable(choice):
        chosen = set(call_user(choice, model=model))
    else:
        chosen, under_all_names = set(), list(model.named_parameters(remove_duplicate=False))
        for path in choice if isinstance(choice, list | tuple) else [choice]:
            if not (found := {param for name, param in under_all_names if f"{name}.".startswith(f"{path}.")}):
                parts = ", ".join(dict.fromkeys(name.partition(".")[0] for name in named))
                raise ConfigError(f'{where}["params"]: the model has no parameters under {path!r}. It has {parts}.')
            chosen |= found
    if not chosen or chosen - set(named.values()):
        raise ConfigError(f'{where}["params"] must give parameters of the model, and at least one.')
    return {name: param for name, param in named.items() if param in chosen}


def _groups(cls: type[Optimizer], options: dict[str, Any], model: torch.nn.Module, where: str) -> list[dict[str, Any]]:
    """Takes the keys that are about groups out of `options`."""
    parameters = select_parameters(options.pop("params", None), model, where)
    if custom := options.pop("param_groups_custom", None):  # which sees the other keys, and may take out its own
        rf_model = wrapped_pt_module_to_rf_module(model)
        groups = list(call_user(custom, model=model, rf_model=rf_model, optimizer_class=cls, optimizer_opts=options))
    exempt = options.pop("weight_decay_modules_blacklist", None)
    decide = options.pop("weight_decay_custom_include_check", None)
    if custom:
        return [dict(group) for group in groups]
    if options.get("weight_decay"):
        return _weight_decay_groups(
            model, parameters, options["weight_decay"], exempt_module_types(exempt, where), decide
        )
    return [{"params": list(parameters.values())}]


def _builtin(value: Any) -> Any:
    """With a NumPy number in it, an optimizer file would not load again."""
    return value.item() if isinstance(value, np.generic) else value


def _optimizer_class(name: Any, where: str) -> type[Optimizer]:
    found = name
    if isinstance(name, str) and "." in name:
        found = _resolve(name, where)
    elif isinstance(name, str):
        builtin = {key.lower(): cls for key, cls in vars(torch.optim).items() if _is_optimizer(cls)}
        if name.lower() not in builtin:
            raise ConfigError(
                f'{where}["class"]: there is no {name!r}. Use a dotted path or one of: {", ".join(builtin)}.'
            )
        found = builtin[name.lower()]
    elif callable(name) and not isinstance(name, type):
        found = name()
    if not _is_optimizer(found):
        raise ConfigError(f'{where}["class"]: {name!r} is not a subclass of torch.optim.Optimizer.')
    cls: type[Optimizer] = found
    return cls


def _is_optimizer(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Optimizer) and value is not Optimizer


def _resolve(dotted: str, where: str) -> Any:
    try:
        return pkgutil.resolve_name(":".join(dotted.rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{where}: cannot import {dotted!r}: {error}") from error


def exempt_module_types(names: Sequence[Any] | None, where: str = _WHERE) -> tuple[type, ...]:
    if names is None:
        return torch.nn.LayerNorm, torch.nn.Embedding
    return tuple(
        _resolve(re.sub(r"^rf\.", "returnn.frontend.", name), where) if isinstance(name, str) else name
        for name in names
    )


def _weight_decay_groups(
    model: torch.nn.Module,
    parameters: Mapping[str, Parameter],
    decay: float,
    exempt: tuple[type, ...],
    decide: Callable[..., bool | None] | None,
) -> list[dict[str, Any]]:
    """The decayed parameters, then the others, each sorted by name: optimizer files depend on this order."""
    groups: list[dict[str, Any]] = [{"params": [], "weight_decay": value} for value in (decay, 0.0)]
    for path, param in sorted(parameters.items(), key=lambda named: named[0]):
        owner, _, name = path.rpartition(".")
        module = model.get_submodule(owner)
        rf_module = wrapped_pt_module_to_rf_module(module)
        # RETURNN passes the name within the module here, and existing configs' results depend on that.
        decayed = decide(module=module, rf_module=rf_module, full_param_name=name, param=param) if decide else None
        if decayed is None:
            decayed = not name.endswith("bias") and not isinstance(module, exempt) and not isinstance(rf_module, exempt)
        groups[0 if decayed else 1]["params"].append(param)
    return groups
