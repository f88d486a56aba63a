"""An `rf.Module` as a `torch.nn.Module`, and the reverse. Both sides hold the same torch tensors."""

from collections.abc import Callable
from typing import Any, Self

import torch

from returnn_runtime.modules.base import Module
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim
from returnn_runtime.upstream import known_as

_GIVEN = "_given_by_user"


@known_as("returnn.torch.frontend.bridge")
class RFModuleAsPTModule(torch.nn.Module):
    """Has the parameters and children that `rf_module` has when this is made."""

    def __init__(self, rf_module: Module, *, aux_params_as_buffers: bool = True) -> None:
        super().__init__()
        self._rf_module = rf_module
        for name, value in vars(rf_module).items():
            if isinstance(value, Module):
                self._modules[name] = rf_module_to_pt_module(value, aux_params_as_buffers=aux_params_as_buffers)
            elif isinstance(value, torch.nn.Module):
                self._modules[name] = value
            elif isinstance(value, Parameter):
                is_buffer = value.auxiliary and aux_params_as_buffers
                is_trainable = isinstance(value.raw, torch.nn.Parameter) and not is_buffer
                (self._parameters if is_trainable else self._buffers)[name] = value.raw
            elif isinstance(value, torch.nn.Parameter):
                self._parameters[name] = value
            elif isinstance(value, torch.Tensor):
                self._buffers[name] = value

    @property
    def rf_module(self) -> Module:
        return self._rf_module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._rf_module(*args, **kwargs)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        self._hand_over(name, param)

    def register_buffer(self, name: str, tensor: torch.Tensor | None, persistent: bool = True) -> None:
        super().register_buffer(name, tensor, persistent)
        self._hand_over(name, tensor)

    def _get_name(self) -> str:
        return f"rf:{type(self._rf_module).__name__}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Behind `to`, `cuda` and the like, which replace buffers."""
        for name, value in vars(self._rf_module).items():
            if isinstance(value, Parameter) and name in self._buffers:
                self._buffers[name] = value.raw  # another owner of a tied one may have converted it by now
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            self._hand_over(name, tensor)
        return self

    def _hand_over(self, name: str, tensor: torch.Tensor | None) -> None:
        attributes = vars(self._rf_module)
        if isinstance(parameter := attributes.get(name), Parameter) and tensor is not None:
            parameter.raw = tensor
        elif isinstance(parameter, torch.Tensor):
            attributes[name] = tensor


@known_as("returnn.torch.frontend.bridge")
class PTModuleAsRFModule(Module):
    """Shows the parameters and buffers of `pt_module` as `rf.Parameter`s. It is called with raw tensors."""

    def __init__(self, pt_module: torch.nn.Module) -> None:
        self._pt_module = pt_module
        for named, is_buffer in (pt_module.named_parameters, False), (pt_module.named_buffers, True):
            for name, tensor in named(recurse=False):
                dims = [Dim(size, name=f"{name}{axis}") for axis, size in enumerate(tensor.shape)]
                setattr(self, name, Parameter(dims, raw_tensor=tensor, auxiliary=is_buffer))
        for name, child in pt_module.named_children():
            setattr(self, name, pt_module_to_rf_module(child))

    @property
    def pt_module(self) -> torch.nn.Module:
        return self._pt_module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._pt_module(*args, **kwargs)


def rf_module_to_pt_module(rf_module: Module, *, aux_params_as_buffers: bool = True) -> torch.nn.Module:
    if isinstance(rf_module, PTModuleAsRFModule):
        return rf_module.pt_module
    if not isinstance(rf_module, Module):
        raise TypeError(f"Expected an rf.Module, but got {rf_module!r:.100}.")
    return RFModuleAsPTModule(rf_module, aux_params_as_buffers=aux_params_as_buffers)


def pt_module_to_rf_module(pt_module: torch.nn.Module) -> Module:
    if not isinstance(pt_module, torch.nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, but got {pt_module!r:.100}.")
    return pt_module.rf_module if isinstance(pt_module, RFModuleAsPTModule) else PTModuleAsRFModule(pt_module)


def wrapped_pt_module_to_rf_module(pt_module: torch.nn.Module) -> Module | None:
    """The `rf.Module` behind `pt_module`, if there is one."""
    return pt_module.rf_module if isinstance(pt_module, RFModuleAsPTModule) else None


def for_engine(model: Module | torch.nn.Module) -> torch.nn.Module:
    """What `get_model` returned, as the torch module that is trained and saved."""
    if isinstance(model, torch.nn.Module):
        return model
    module = rf_module_to_pt_module(model)
    vars(module)[_GIVEN] = model
    return module


def for_user(module: torch.nn.Module) -> Any:
    """Undoes `for_engine`, for the config's steps and hooks."""
    return vars(module).get(_GIVEN, module)


def optional_in_checkpoints(module: torch.nn.Module) -> list[str]:
    """The names of the parameters that are `non_critical_for_restore`."""
    return [
        f"{path}.{name}".removeprefix(".")
        for path, owner in module.named_modules()
        if isinstance(owner, RFModuleAsPTModule)
        for name, parameter in owner.rf_module.named_parameters(recurse=False)
        if parameter.non_critical_for_restore
    ]
