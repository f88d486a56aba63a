"""Encodings of absolute and of relative positions."""

import math
from functools import lru_cache
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.lazy import torch
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.layout import with_last
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor, single_step_dim, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.raw import is_tracing
from returnn_runtime.upstream import known_as

Offset = Tensor | int | None


def _sinusoids(positions: Any, size: int, decay: float, dtype: str) -> Any:
    """Sines and then cosines, of `positions` times exp(-decay * i)."""
    precise = torch.float64 if dtype == "float64" else torch.float32  # 16 bits cannot tell late positions apart
    rates = (torch.arange(size // 2, dtype=precise, device=positions.device) * -decay).exp()
    angles = positions.to(precise).unsqueeze(-1) * rates
    return torch.cat([angles, angles + math.pi / 2], -1).sin().to(getattr(torch, dtype))


@lru_cache(maxsize=16)
def _table(start: int, length: int, size: int, decay: float, dtype: str, device: Any) -> Any:
    """Every layer of a model asks for the same."""
    with torch.inference_mode(False):
        return _sinusoids(torch.arange(start, start + length, device=device), size, decay, dtype)


def _encoded(dim: Dim, start: Any, feat_dim: Dim, decay: float, dtype: str | None, device: Any) -> Tensor:
    """The positions along `dim` from `start`, which is an int or a tensor."""
    dtype, device = dtype or rf.get_default_float_dtype(), device or rf.get_default_device()
    if feat_dim.extent % 2:
        raise ValueError(f"Sinusoidal encodings need an even number of features, but got {feat_dim}.")
    if type(start) is int and dim != single_step_dim and not is_tracing():
        return wrap(_table(start, dim.extent, feat_dim.extent, decay, dtype, device), (dim, feat_dim), None, feat_dim)
    positions = _positions(dim, start, device)
    return wrap(_sinusoids(positions.raw, feat_dim.extent, decay, dtype), (*positions.dims, feat_dim), None, feat_dim)


def _positions(dim: Dim, start: Any, device: Any) -> Tensor:
    raw, dims = (start.raw, start.dims) if isinstance(start, Tensor) else (start, ())
    raw = torch.as_tensor(raw).to(device, non_blocking=str(device) != "cpu")
    if dim == single_step_dim:
        return wrap(raw, dims)
    return wrap(raw.unsqueeze(-1) + torch.arange(dim.extent, device=raw.device), (*dims, dim))


def _decay(base: float, feat_dim: Dim) -> float:
    return math.log(base) / max(feat_dim.extent // 2 - 1, 1)


@known_as("returnn.frontend.attention")
def sinusoidal_encoding(indices: Tensor, *, feat_dim: Dim, base: float = 1e4, dtype: str | None = None) -> Tensor:
    return _encoded(single_step_dim, indices, feat_dim, _decay(base, feat_dim), dtype, indices.device)


@known_as("returnn.frontend.attention")
def sinusoidal_positional_encoding(
    *,
    spatial_dim: Dim,
    feat_dim: Dim,
    offset: Offset = None,
    base: float = 1e4,
    dtype: str | None = None,
    device: str | None = None,
) -> Tensor:
    """Of the positions along `spatial_dim`, which begin at `offset`. For a single step, that is the position."""
    if offset is None and spatial_dim == single_step_dim:
        raise ValueError("The encoding of a single step needs its position as `offset`.")
    return _encoded(spatial_dim, 0 if offset is None else offset, feat_dim, _decay(base, feat_dim), dtype, device)


def rope_angles(axis: Dim, feat_dim: Dim, device: str | None, start: Offset = None) -> Tensor:
    base = 10_000 ** (1 - 2 / feat_dim.extent)
    return sinusoidal_positional_encoding(spatial_dim=axis, feat_dim=feat_dim, offset=start, base=base, device=device)


def apply_rope(x: Tensor, pos_enc: Tensor, feat_dim: Dim) -> Tensor:
    """Rotate each pair of neighbouring features by its angle in a sinusoidal encoding."""
    raw, others = with_last(x, feat_dim)
    sin, cos = align(pos_enc.raw, pos_enc.dims, (*others, feat_dim)).chunk(2, -1)
    real, imaginary = raw.reshape(*raw.shape[:-1], feat_dim.extent // 2, 2).unbind(-1)
    turned = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)
    return wrap(turned.flatten(-2).to(raw.dtype), (*others, feat_dim))


def _distances(queries: Dim, keys: Dim, query_offset: Offset) -> tuple[Dim, Any]:
    """The dimension of all distances from a query to a key, and the first of them. A single step is at the last key."""
    if queries == single_step_dim:
        return keys, 1 - keys.get_size_tensor_or_int()
    before, count = queries.extent - 1, queries.extent - 1 + keys.extent
    if type(count) is not int:  # a graph is being traced
        before, count = wrap(torch.as_tensor(before), ()), wrap(count, ())
    return Dim(count, name="distance"), -before if query_offset is None else -before - query_offset


def relative_positions(
    query_spatial_dim: Dim, key_value_spatial_dim: Dim, query_offset: Offset = None, device: str | None = None
) -> tuple[Tensor, Dim]:
    dim, first = _distances(query_spatial_dim, key_value_spatial_dim, query_offset)
    return _positions(dim, first, device or rf.get_default_device()), dim


@known_as("returnn.frontend.attention")
def relative_positional_encoding(
    *,
    query_spatial_dim: Dim,
    key_value_spatial_dim: Dim,
    feat_dim: Dim,
    query_offset: Offset = 0,
    dtype: str | None = None,
    device: str | None = None,
) -> tuple[Tensor, Dim]:
    """Of every distance from a query to a key, in rising order (Dai et al., 2019); and their dimension."""
    dim, first = _distances(query_spatial_dim, key_value_spatial_dim, query_offset)
    return _encoded(dim, first, feat_dim, 2 * math.log(1e4) / feat_dim.extent, dtype, device), dim


@known_as("returnn.frontend.attention")
class LearnedRelativePositionalEncoding(Module):
    """A vector for each distance up to `clipping` (Shaw et al., 2018). A `causal` one has none for later keys."""

    def __init__(self, feat_dim: Dim, *, clipping: int = 16, dtype: str | None = None, causal: bool = False) -> None:
        self.feat_dim, self.clipping, self.causal = feat_dim, clipping, causal
        self.clipped_spatial_dim = Dim(clipping + 1 if causal else 2 * clipping + 1, name="clipped distance")
        self.pos_emb = Parameter([self.clipped_spatial_dim, feat_dim], dtype)

    def __call__(
        self, *, query_spatial_dim: Dim, key_value_spatial_dim: Dim, query_offset: Offset = None
    ) -> tuple[Tensor, Dim]:
        """Like `relative_positional_encoding`."""
        table = self.pos_emb
        distances, dim = relative_positions(query_spatial_dim, key_value_spatial_dim, query_offset, table.device)
        return self._looked_up(table, distances), dim

    def full_matrix(self, *, query_spatial_dim: Dim, key_value_spatial_dim: Dim, query_offset: Offset = None) -> Tensor:
        """For every pair of a key and a query."""
        table = self.pos_emb
        if query_spatial_dim == single_step_dim:
            return self._looked_up(
                table, relative_positions(single_step_dim, key_value_spatial_dim, None, table.device)[0]
            )
        queries = _positions(query_spatial_dim, 0 if query_offset is None else query_offset, table.device)
        return self._looked_up(table, rf.combine_bc(_positions(key_value_spatial_dim, 0, table.device), "-", queries))

    def _looked_up(self, table: Tensor, distances: Tensor) -> Tensor:
        rows = distances.raw.clamp(-self.clipping, 0 if self.causal else self.clipping) + self.clipping
        return wrap(torch.embedding(table.raw, rows), (*distances.dims, self.feat_dim))
