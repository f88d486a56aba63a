"""Parameters that are computed each time they are read, such as with dropout or noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from returnn_runtime import frontend as rf
from returnn_runtime.modules.base import Module, trains
from returnn_runtime.modules.interception import intercept, interceptions
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Tensor
from returnn_runtime.upstream import known_as

_Module = TypeVar("_Module", bound=Module)


@dataclass(frozen=True)
class _Parametrized:
    function: Any
    takes_parameter: bool

    def get(self, owner: Any, name: str) -> Any:
        return self.function(vars(owner)[name]) if self.takes_parameter else self.function()

    def set(self, owner: Any, name: str, value: Any) -> None:
        if not hasattr(target := vars(owner)[name], "assign"):
            raise AttributeError(f"Cannot assign to {name!r}: its parametrization {target!r} has no assign method.")
        target.assign(value)


@known_as("returnn.frontend.parametrize")
def register_parametrization(
    module: _Module, param_name: str, parametrization: Callable[..., Tensor], *, keep_existing_param: bool = True
) -> _Module:
    """Reading the attribute then gives `parametrization(parameter)`, and checkpoints stay as they are.

    Without `keep_existing_param` it gives `parametrization()`, whose own parameters take the place of the old one.
    """
    if is_parametrized(module, param_name):
        raise ValueError(f"{param_name!r} of {module!r} already has a parametrization.")
    if not isinstance(parameter := getattr(module, param_name), Parameter):
        raise TypeError(f"{param_name!r} of {module!r} must be an rf.Parameter, but is {parameter!r}.")
    if not keep_existing_param:
        if hasattr(parametrization, "assign"):
            parametrization.assign(parameter)
        setattr(module, param_name, parametrization)
    elif isinstance(parametrization, Module) and parametrization.has_parameters:
        raise ValueError(f"The parameters of {parametrization!r} would not be trained. Set keep_existing_param=False.")
    intercept(module, param_name, _Parametrized(parametrization, keep_existing_param))
    return module


@known_as("returnn.frontend.parametrize")
def remove_parametrization(module: _Module, param_name: str) -> _Module:
    if not isinstance(found := interceptions(module).get(param_name), _Parametrized):
        raise ValueError(f"{param_name!r} of {module!r} has no parametrization.")
    intercept(module, param_name, None)
    if not found.takes_parameter:
        setattr(module, param_name, Parameter(found.function()))
    return module


@known_as("returnn.frontend.parametrize")
def is_parametrized(module: Module, param_name: str | None = None) -> bool:
    names = [name for name, found in interceptions(module).items() if isinstance(found, _Parametrized)]
    return bool(names) if param_name is None else param_name in names


@known_as("returnn.frontend.parametrizations")
class WeightDropout:
    def __init__(self, drop_prob: float) -> None:
        self.drop_prob = drop_prob

    def __call__(self, param: Tensor) -> Tensor:
        is_training = trains(WeightDropout.__call__)
        return rf.dropout(param, self.drop_prob, on_forward=True) if is_training else param


@known_as("returnn.frontend.parametrizations")
class WeightNoise:
    def __init__(self, std: float) -> None:
        self.std = std

    def __call__(self, param: Tensor) -> Tensor:
        if not trains(WeightNoise.__call__):
            return param
        noise = rf.random_normal(param.dims, dtype=param.dtype, device=param.device, stddev=self.std)
        return param.holding(param.raw + noise.raw)


@known_as("returnn.frontend.parametrizations")
def weight_dropout(module: _Module, param_name: str, *, drop_prob: float) -> _Module:
    return register_parametrization(module, param_name, WeightDropout(drop_prob))


@known_as("returnn.frontend.parametrizations")
def weight_noise(module: _Module, param_name: str, *, std: float) -> _Module:
    return register_parametrization(module, param_name, WeightNoise(std))
