"""From a config's `optimizer` to a torch optimizer with its parameter groups."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.optim import Optimizer

from returnn_runtime.config import call_user
from returnn_runtime.errors import ConfigError

_WHERE = 'config["optimizer"]'


def build_optimizer(spec: Any, model: torch.nn.Module, learning_rate: float) -> Optimizer:
    """`spec` is a dict of `class` and that class's arguments. A group may carry a `learning_rate_multiplier`."""
    if not isinstance(spec, Mapping) or "class" not in spec:
        raise ConfigError(f'{_WHERE} must be a dict with "class", such as {{"class": "adamw"}}, but is {spec!r:.100}.')
    options = dict(spec)
    cls = _optimizer_class(options.pop("class"))
    for key in options.keys() & {"lr", "learning_rate"}:
        raise ConfigError(f'{_WHERE}["{key}"] would be overwritten each step. Set config["learning_rate"] instead.')
    if "epsilon" in options and "epsilon" not in inspect.signature(cls).parameters:
        options["eps"] = options.pop("epsilon")
    options["lr"] = learning_rate
    exempt = options.pop("weight_decay_modules_blacklist", None)
    decide = options.pop("weight_decay_custom_include_check", None)
    if custom := options.pop("param_groups_custom", None):
        groups = list(call_user(custom, model=model, rf_model=None, optimizer_class=cls, optimizer_opts=options))
    elif options.get("weight_decay"):
        groups = _weight_decay_groups(model, options["weight_decay"], _module_types(exempt), decide)
    else:
        groups = [{"params": list(model.parameters())}]
    try:
        return cls(groups, **options)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{_WHERE}: {error}") from error


def _optimizer_class(name: Any) -> type[Optimizer]:
    found = name
    if isinstance(name, str) and "." in name:
        found = _resolve(name)
    elif isinstance(name, str):
        builtin = {key.lower(): cls for key, cls in vars(torch.optim).items() if _is_optimizer(cls)}
        if name.lower() not in builtin:
            raise ConfigError(
                f'{_WHERE}["class"]: there is no {name!r}. Use a dotted path or one of: {", ".join(builtin)}.'
            )
        found = builtin[name.lower()]
    elif callable(name) and not isinstance(name, type):
        found = name()
    if not _is_optimizer(found):
        raise ConfigError(f'{_WHERE}["class"]: {name!r} is not a subclass of torch.optim.Optimizer.')
    cls: type[Optimizer] = found
    return cls


def _is_optimizer(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Optimizer) and value is not Optimizer


def _resolve(dotted: str) -> Any:
    try:
        return pkgutil.resolve_name(":".join(dotted.rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{_WHERE}: cannot import {dotted!r}: {error}") from error


def _module_types(names: Sequence[Any] | None) -> tuple[type, ...]:
    if names is None:
        return torch.nn.LayerNorm, torch.nn.Embedding
    # A torch model holds no rf modules, so naming one exempts nothing.
    kept = [name for name in names if not (isinstance(name, str) and name.startswith("rf."))]
    return tuple(_resolve(name) if isinstance(name, str) else name for name in kept)


def _weight_decay_groups(
    model: torch.nn.Module, decay: float, exempt: tuple[type, ...], decide: Callable[..., bool | None] | None
) -> list[dict[str, Any]]:
    """The decayed parameters, then the others, each sorted by name: optimizer files depend on this order."""
    groups: list[dict[str, Any]] = [{"params": [], "weight_decay": value} for value in (decay, 0.0)]
    for path, param in sorted(model.named_parameters(), key=lambda named: named[0]):
        owner, _, name = path.rpartition(".")
        module = model.get_submodule(owner)
        # RETURNN passes the name within the module here, and existing configs' results depend on that.
        decayed = decide(module=module, rf_module=None, full_param_name=name, param=param) if decide else None
        if decayed is None:
            decayed = not name.endswith("bias") and not isinstance(module, exempt)
        groups[0 if decayed else 1]["params"].append(param)
    return groups
