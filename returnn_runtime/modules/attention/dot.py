"""Scaled dot-product attention, for tensors with any dimensions."""

import math
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules.base import trains
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.sizes import memo_of
from returnn_runtime.upstream import known_as


def att_dropout_broadcast_default() -> bool:
    """Whether all queries drop the same keys."""
    switches = (behavior.config_switch(key) for key in ("rf_att_dropout_broadcast", "rf_dropout_broadcast"))
    return next((chosen for chosen in switches if chosen is not None), behavior.is_on("att_dropout_broadcast"))


class Attention:
    """One computation, on raw tensors that are lined up as [*lead, rows, features].

    The rows of the query are one of the dimensions that only it has, or `rows`. Those of keys and values are `axis`.
    """

    def __init__(self, query: Tensor, keys: Tensor, values: Tensor, key_dim: Dim, axis: Dim, rows: Dim | None) -> None:
        for tensor, needed in (query, (key_dim,)), (keys, (key_dim, axis)), (values, (axis,)):
            if missing := [dim for dim in needed if dim not in tensor.dims]:
                raise ValueError(f"Attention needs the dimension {missing[0]} in {tensor}.")
        self.axis, self.key_dim, self.value_dim = axis, key_dim, _value_dim(keys, values, key_dim)
        self._feature_dim = values.feature_dim
        memory = [dim for dim in (*keys.dims, *values.dims) if dim not in (key_dim, axis, self.value_dim)]
        rows = rows or (axis if axis in query.dims else None)
        others = [dim for dim in query.dims if dim not in (key_dim, rows)]
        shared, own = [dim for dim in others if dim in memory], [dim for dim in others if dim not in memory]
        self._has_rows = bool(rows or own)
        self.rows = rows or (own.pop() if own else Dim(1, name="query"))
        self.lead = (*shared, *own, *dict.fromkeys(dim for dim in memory if dim not in shared))
        self._is_regular = len(self.lead) == 2 and len(keys.dims) == len(values.dims) == len(shared) + 2 == 4
        self.query = self.like_query(query)
        self.keys = self.like_keys(keys, axis)
        self._values = align(values.raw, values.dims, (*self.lead, axis, self.value_dim))

    def like_query(self, x: Tensor) -> Any:
        return align(x.raw, x.dims, (*self.lead, self.rows, self.key_dim))

    def like_keys(self, x: Tensor, axis: Dim) -> Any:
        return align(x.raw, x.dims, (*self.lead, axis, self.key_dim))

    def result(
        self, dropout: float, broadcast: bool, *, scale: float | None = None, bias: Any = None, is_causal: bool = False
    ) -> Tensor:
        """`bias` is added to the scaled energies."""
        query, keys, values = self.query, self.keys, self._values
        scale = self.key_dim.extent**-0.5 if scale is None else scale
        if dropout and not trains(rf.dropout):
            dropout = 0.0
        # On the CPU, torch has no kernel for dropout or for the gradient of a bias.
        is_fused = self._is_regular and (not (dropout and broadcast) if query.is_cuda else not dropout and bias is None)
        if is_fused and bias is None:
            mask = None if is_causal else self._mask(is_causal=False)
            raw = F.scaled_dot_product_attention(query, keys, values, mask, dropout, is_causal, scale=scale)
        elif is_fused:
            raw = F.scaled_dot_product_attention(
                query, keys, values, self._masked(bias, is_causal), dropout, scale=scale
            )
        else:
            energies = (query * scale) @ keys.transpose(-1, -2)
            weights = self._masked(energies if bias is None else energies + bias, is_causal).softmax(-1)
            if dropout:
                weights = self._dropped(weights, dropout, broadcast)
            raw = weights.to(values.dtype) @ values
        if self._has_rows:
            return wrap(raw, (*self.lead, self.rows, self.value_dim), None, self._feature_dim)
        return wrap(raw.squeeze(-2), (*self.lead, self.value_dim), None, self._feature_dim)

    def _mask(self, is_causal: bool) -> Any:
        length, device = self.keys.shape[-2], self.keys.device
        if is_causal:
            return torch.arange(length, device=device) <= torch.arange(self.query.shape[-2], device=device)[:, None]
        if not self.axis.need_masking():
            return None
        return memo_of(self.axis).mask((*self.lead, self.rows, self.axis), len(self.lead) + 1, length, device)

    def _masked(self, energies: Any, is_causal: bool) -> Any:
        return energies if (mask := self._mask(is_causal)) is None else torch.where(mask, energies, -math.inf)

    def _dropped(self, weights: Any, dropout: float, broadcast: bool) -> Any:
        keys = self.axis.copy(same_as_self=False) if self.axis == self.rows else self.axis
        named = wrap(weights, (*self.lead, self.rows, keys))
        return rf.dropout(named, dropout, axis=broadcast and keys, on_forward=True).raw


def _value_dim(keys: Tensor, values: Tensor, key_dim: Dim) -> Dim:
    if values.feature_dim is not None:
        return values.feature_dim
    candidates = [key_dim] if key_dim in values.dims else [dim for dim in values.dims if dim not in keys.dims]
    if len(candidates) != 1:
        raise ValueError(f"Cannot tell which dimension of {values} holds its features. Set its feature_dim.")
    return candidates[0]


@known_as("returnn.frontend.attention")
def dot_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    key_dim: Dim,
    axis: Dim,
    att_dropout: float = 0.0,
    att_dropout_broadcast: bool | None = None,
    causal_query_spatial_dim: Dim | None = None,
    scale: float | None = None,
) -> Tensor:
    """The mean of `values` over `axis`, weighted by how well `keys` match `query`.

    With `causal_query_spatial_dim`, each query along it sees only the keys up to its own place.
    """
    if att_dropout and att_dropout_broadcast is None:
        att_dropout_broadcast = att_dropout_broadcast_default()
    attention = Attention(query, keys, values, key_dim, axis, causal_query_spatial_dim)
    is_causal = causal_query_spatial_dim is not None
    return attention.result(att_dropout, bool(att_dropout_broadcast), scale=scale, is_causal=is_causal)
