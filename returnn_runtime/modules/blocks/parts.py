"""How the arguments of encoders and decoders become their parts.

A part is given as a class, as a dict from `rf.build_dict`, or ready-made.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from types import FunctionType
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.modules.base import Module
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.unspecified import NotSpecified


def given(value: Any, default: Any) -> Any:
    return default if value is None or value is NotSpecified else value


def as_dim(size: Dim | int, name: str) -> Dim:
    if not isinstance(size, Dim | int):
        raise TypeError(f"{name} must be a Dim or an int, but is {size!r}.")
    return size if isinstance(size, Dim) else Dim(size, name=name)


def build(part: Any, /, *args: Any, **options: Any) -> Any:
    """A dict's own entries win over `options`. A ready-made part is returned as it is."""
    options = {name: value for name, value in options.items() if value is not NotSpecified}
    if isinstance(part, dict):
        return rf.build_from_dict(part, *args, **{name: value for name, value in options.items() if name not in part})
    if not callable(part):
        raise TypeError(f"Expected a class, a dict from rf.build_dict, a module or a function, but got {part!r}.")
    return part(*args, **options) if isinstance(part, type) else part


def build_own(part: Any, /, *args: Any, **options: Any) -> Any:
    """Like `build`, but a ready-made module is copied, which draws new initial values."""
    return deepcopy(part) if isinstance(part, Module) else build(part, *args, **options)


def make_norm(norm: Any, out_dim: Dim) -> Any:
    return build_own(norm, out_dim)


def layer_stack(
    sequential: Callable[..., Any], count: int, layer: Any, overrides: Mapping[str, Any] | None, **options: Any
) -> Any:
    template = build(layer, **{**options, **(overrides or {})})
    return sequential(deepcopy(template) for _ in range(count))


def attention_options(dim: Dim, num_heads: Dim | int, att_dropout: float) -> dict[str, Any]:
    sizes = dict.fromkeys(("proj_dim", "key_dim_total", "value_dim_total"), dim)
    return {**sizes, "num_heads": num_heads, "att_dropout": att_dropout}


def positional_encoding(pos_enc: Any, **options: Any) -> Any:
    if isinstance(pos_enc, FunctionType):
        return partial(pos_enc, **options)
    return None if pos_enc is None else build(pos_enc, **options)


def dropped(x: Tensor, module: Any, dim: Dim) -> Tensor:
    """`x` after the module's `dropout`."""
    return rf.dropout(x, module.dropout, axis=module.dropout_broadcast and dim) if module.dropout else x
