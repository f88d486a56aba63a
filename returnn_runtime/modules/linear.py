"""Linear layers and embeddings. Their weights are [in, out], the transpose of a `torch.nn.Linear`'s."""

from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.init import Glorot
from returnn_runtime.modules.layout import with_last
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.upstream import known_as


def _new_weight(in_dim: Dim, out_dim: Dim) -> Parameter:
    if not (isinstance(in_dim, Dim) and isinstance(out_dim, Dim)):
        raise TypeError(f"in_dim and out_dim must be Dim objects, but are {in_dim!r} and {out_dim!r}.")
    return Parameter([rf.dim_match_priority_when_needed(in_dim, out_dim), out_dim], initial=Glorot())


@known_as("returnn.frontend.linear")
class Linear(Module):
    def __init__(self, in_dim: Dim, out_dim: Dim, *, with_bias: bool = True) -> None:
        self.in_dim, self.out_dim, self.with_bias = in_dim, out_dim, with_bias
        self.weight = _new_weight(in_dim, out_dim)
        self.bias: Any = Parameter([out_dim], initial=0.0) if with_bias else None

    def __call__(self, source: Tensor) -> Tensor:
        if not isinstance(source, Tensor):
            raise TypeError(f"{self!r} takes an rf.Tensor, not {type(source)}. Use rf.convert_to_tensor(x, dims=...).")
        weight, bias, out_dim = self.weight, self.bias if self.with_bias else None, self.out_dim
        raw, others = with_last(source, self.in_dim)
        if not self._is_plain(weight, bias, others):
            return self._by_names(source, weight, bias)
        raw = F.linear(raw, weight.raw.t(), None if bias is None else bias.raw)
        if bias is not None and raw.dtype != bias.raw.dtype and not behavior.is_on("module_output_keep_dtype"):
            raw = raw.to(torch.promote_types(raw.dtype, bias.raw.dtype))  # as if the bias were added after autocast
        return wrap(raw, (*others, out_dim), None, out_dim)

    def _is_plain(self, weight: Tensor, bias: Tensor | None, others: tuple[Dim, ...]) -> bool:
        """Users also set a weight of another layout, such as one that is tied to an embedding."""
        out_dim = self.out_dim
        is_matrix = len(weight.dims) == 2 and weight.dims[1] == out_dim and not weight.dims[1].match_priority
        return is_matrix and (bias is None or len(bias.dims) == 1) and out_dim not in others

    def _by_names(self, source: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        product = rf.matmul(source, weight, reduce=self.in_dim)
        out = product if bias is None else product + bias
        out.feature_dim = self.out_dim
        return rf.cast(out, product.dtype) if behavior.is_on("module_output_keep_dtype") else out


@known_as("returnn.frontend.linear")
class Embedding(Module):
    def __init__(self, in_dim: Dim, out_dim: Dim) -> None:
        self.in_dim, self.out_dim = in_dim, out_dim
        self.weight = _new_weight(in_dim, out_dim)

    def __call__(self, source: Tensor) -> Tensor:
        if not isinstance(source, Tensor) or source.sparse_dim != self.in_dim:
            raise ValueError(f"{self!r} takes labels whose sparse_dim is {self.in_dim}, but got {source!r:.200}.")
        weight, labels = self.weight, source.raw
        if labels.dtype not in (torch.int32, torch.int64):
            labels = labels.long()
        table = (
            weight.raw if self.in_dim == self.out_dim else align(weight.raw, weight.dims, (self.in_dim, self.out_dim))
        )
        raw = F.embedding(labels.to(table.device), table)
        return wrap(raw, (*source.dims, self.out_dim), None, self.out_dim)
