"""Norms whose statistics are those of the input alone."""

from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import as_dims
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules.averages import normalize
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.raw import is_tracing
from returnn_runtime.upstream import known_as


def _like_input(x: Tensor, raw: Any) -> Tensor:
    """Under autocast the result has the parameters' dtype, unless the behavior version says otherwise."""
    is_cast = raw.dtype != x.raw.dtype and behavior.is_on("module_output_keep_dtype")
    return x.holding(raw.to(x.raw.dtype) if is_cast else raw)


class _FeatureNorm(Module):
    """A norm that torch computes over the last axes."""

    def __init__(self, in_dim: Dim | Sequence[Dim], eps: float, with_bias: bool) -> None:
        self.in_dim, self.eps = in_dim, eps
        self.scale = Parameter(as_dims(in_dim), initial=1.0)
        self.bias = Parameter(as_dims(in_dim), initial=0.0) if with_bias else None

    def __call__(self, x: Tensor) -> Tensor:
        scale, bias, dims, raw = self.scale, self.bias, x.dims, x.raw
        own, weight = scale.dims, scale.raw
        if raw.dtype != weight.dtype:
            raw = raw.to(weight.dtype)
        shape = [dim.dimension for dim in own]
        if dims[-len(own) :] == own:
            return _like_input(x, self._normed(raw, shape, weight, None if bias is None else bias.raw))
        if missing := [dim for dim in own if dim not in dims]:
            raise ValueError(f"{self!r} expects the dimension {missing[0]}, but got {x}.")
        order = (*(dim for dim in dims if dim not in own), *own)
        raw = self._normed(align(raw, dims, order), shape, weight, None if bias is None else bias.raw)
        return _like_input(x, align(raw, order, dims))

    def _normed(self, raw: Any, shape: list[Any], scale: Any, bias: Any) -> Any:
        raise NotImplementedError


@known_as("returnn.frontend.normalization")
class LayerNorm(_FeatureNorm):
    def __init__(self, in_dim: Dim | Sequence[Dim], *, eps: float = 1e-6, with_bias: bool = True) -> None:
        super().__init__(in_dim, eps, with_bias)

    def _normed(self, raw: Any, shape: list[Any], scale: Any, bias: Any) -> Any:
        return torch.layer_norm(raw, shape, scale, bias, self.eps)


@known_as("returnn.frontend.normalization")
class RMSNorm(_FeatureNorm):
    def __init__(self, in_dim: Dim | Sequence[Dim], *, eps: float = 1e-6, with_bias: bool = False) -> None:
        super().__init__(in_dim, eps, with_bias)

    def _normed(self, raw: Any, shape: list[Any], scale: Any, bias: Any) -> Any:
        if is_tracing():  # the export to ONNX has no rms_norm
            raw = raw * (raw.square().mean(list(range(-len(shape), 0)), keepdim=True) + self.eps).rsqrt() * scale
        else:
            raw = F.rms_norm(raw, shape, scale, self.eps)
        return raw if bias is None else raw + bias


class _GroupNorm(Module):
    def __init__(self, in_dim: Dim, *, num_groups: int | Dim, eps: float = 1e-6) -> None:
        self.in_dim, self.eps = in_dim, eps
        self.num_groups = num_groups if isinstance(num_groups, Dim) else Dim(num_groups, name="groups")
        if in_dim.extent % self.num_groups.extent:
            raise ValueError(f"{in_dim} does not divide into {self.num_groups.extent} groups.")
        self.in_group_dim = in_dim.div_left(self.num_groups)
        self.scale, self.bias = Parameter([in_dim], initial=1.0), Parameter([in_dim], initial=0.0)

    def _normed(self, x: Tensor, also_over: Sequence[Dim]) -> Tensor:
        grouped = rf.split_dims(x, axis=self.in_dim, dims=[self.num_groups, self.in_group_dim])
        grouped = normalize(grouped, axis=[self.in_group_dim, *also_over], epsilon=self.eps)
        return _like_input(x, (x.holding(grouped.raw.reshape(x.raw.shape)) * self.scale + self.bias).raw)


@known_as("returnn.frontend.normalization")
class GroupNorm(_GroupNorm):
    """Over each group of features in one frame."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._normed(x, [])


@known_as("returnn.frontend.normalization")
class GroupNormSpatial(_GroupNorm):
    """Over each group of features in all frames of a sequence, like `torch.nn.GroupNorm`."""

    def __call__(self, x: Tensor, *, spatial_dim: Dim | Sequence[Dim]) -> Tensor:
        return self._normed(x, as_dims(spatial_dim))


@known_as("returnn.frontend.normalization")
class Normalize(Module):
    """`normalize` over the axes that each call names, then a scale and a bias over `param_dims`."""

    def __init__(
        self, *, param_dims: Dim | Sequence[Dim], epsilon: float = 1e-6, scale: bool = True, bias: bool = True
    ) -> None:
        self.epsilon = epsilon
        self.scale = Parameter(as_dims(param_dims), initial=1.0) if scale else None
        self.bias = Parameter(as_dims(param_dims)) if bias else None

    def __call__(self, a: Tensor, *, axis: Dim | Sequence[Dim]) -> Tensor:
        out = normalize(a, axis=axis, epsilon=self.epsilon)
        out = out if self.scale is None else self.scale * out
        return out if self.bias is None else out + self.bias
