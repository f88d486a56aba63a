"""Making an axis longer: by other tensors, or by padding. Each sequence goes on at its own end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import result_dim
from returnn_runtime.frontend.dims import range_over_dim
from returnn_runtime.frontend.packing import compacted
from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align, axis_of, joined, replaced
from returnn_runtime.tensor.raw import where
from returnn_runtime.tensor.sizes import memo_of

__all__ = ["concat", "concat_features", "cum_concat_step", "pad"]

Amount: TypeAlias = int | Dim | Tensor


def concat(
    *sources: tuple[Tensor, Dim],
    allow_broadcast: bool = False,
    out_dim: Dim | None = None,
    handle_dynamic_dims: bool | None = None,
) -> tuple[Tensor, Dim]:
    """Join each tensor's axis to the next. With `handle_dynamic_dims` off, the padding stays between them."""
    first, dims = sources[0][0], [dim for _, dim in sources]
    axis = axis_of(first.dims, dims[0])
    others = replaced(first.dims, axis)
    for source, dim in sources[1:]:
        own = source.remaining_dims(dim)
        if not allow_broadcast and set(own) != set(others):
            raise ValueError(f"{first} and {source} differ in other dimensions. Pass allow_broadcast=True if meant.")
        others = joined(others, own)
    before, after = others[:axis], others[axis:]
    raws = [align(source.raw, source.dims, (*before, dim, *after), unbroadcast=True) for source, dim in sources]
    has_gaps = any(dim.need_masking() for dim in dims[:-1])
    end_to_end = _end_to_end(dims) if has_gaps else sum(dims[1:], dims[0])
    closes_gaps = has_gaps and handle_dynamic_dims is not False
    whole = end_to_end if closes_gaps else result_dim(out_dim, end_to_end)
    result = first.holding_as(torch.cat(raws, axis), (*before, whole, *after))
    if not closes_gaps:
        return result, whole
    out_dim = result_dim(out_dim, sum(dims[1:], dims[0]))
    return compacted(result, whole, _skipping_gaps(dims, out_dim, whole, first.device), out_dim), out_dim


def _end_to_end(parts: Sequence[Dim | int]) -> Dim:
    """A dimension that holds `parts` with all their padding."""
    return Dim(sum(part if isinstance(part, int) else part.get_dim_value_tensor() for part in parts), name="joined")


def _skipping_gaps(dims: Sequence[Dim], out_dim: Dim, whole: Dim, device: Any) -> Tensor:
    """For each place in `out_dim`, where its value is in `whole`."""
    places = indices = range_over_dim(out_dim, device=device)
    end: Any = 0
    for dim in dims[:-1]:
        sizes = dim.get_size_tensor(device=device)
        end = end + sizes
        indices = indices + (places >= end) * (dim.extent - sizes)
    return indices.holding(indices.raw.clamp_max(whole.extent - 1))


def concat_features(*sources: Tensor, allow_broadcast: bool = False) -> Tensor:
    pairs = [(source, source.feature_dim) for source in sources if source.feature_dim]
    if len(pairs) != len(sources):
        raise ValueError(f"Each of {list(sources)} needs a feature_dim. Set it, or use rf.concat.")
    result, features = concat(*pairs, allow_broadcast=allow_broadcast)
    result.feature_dim = features
    return result


def pad(
    source: Tensor,
    *,
    axes: Sequence[Dim],
    padding: Sequence[tuple[Amount, Amount]],
    out_dims: Sequence[Dim] | None = None,
    mode: str = "constant",
    value: Any = None,
    handle_dynamic_dims: bool | None = None,
) -> tuple[Tensor, Sequence[Dim]]:
    """Add to the left and right of each of `axes`. `mode` is as in torch, and `value` may be a tensor."""
    per_sequence = behavior.is_on("pad_per_sequence") if handle_dynamic_dims is None else handle_dynamic_dims
    new_dims = []
    for number, (dim, amounts) in enumerate(zip(axes, padding, strict=True)):
        left, right = (Dim(amount, name="pad") if isinstance(amount, Tensor) else amount for amount in amounts)
        moves_ends = _varies(left) or (dim.need_masking() and (right != 0 or mode == "circular"))
        if moves_ends and per_sequence and (_varies(left) or mode != "constant"):
            raise NotImplementedError(
                f"rf.pad cannot put {left} and {right} around each sequence of {dim} in the mode {mode!r}. "
                "Use rf.concat, or pass handle_dynamic_dims=False to pad the batch as a whole."
            )
        summed = _end_to_end([left, dim, right]) if moves_ends and not per_sequence else left + dim + right
        new_dims.append(result_dim(out_dims[number] if out_dims else None, summed))
        axis = axis_of(source.dims, dim)
        lengths = [amount.extent if isinstance(amount, Dim) else amount for amount in (left, right)]
        if mode == "constant":
            raw = _padded_with(source, axis, lengths, 0 if value is None else value, moves_ends and per_sequence)
        else:
            raw = source.raw.index_select(axis, _continued(source.raw, axis, lengths, mode))
        is_feature = source.feature_dim is not None and source.feature_dim_axis == axis
        feature_dim = new_dims[-1] if is_feature else source.feature_dim
        source = wrap(raw, replaced(source.dims, axis, new_dims[-1]), source.sparse_dim, feature_dim)
    return source, new_dims


def _varies(amount: Dim | int) -> bool:
    return isinstance(amount, Dim) and amount.need_masking()


def _padded_with(source: Tensor, axis: int, lengths: Sequence[Any], value: Any, fills_padding: bool) -> torch.Tensor:
    raw, shape = source.raw, source.raw.shape
    if isinstance(value, Tensor):
        value = align(value.raw, value.dims, source.dims).to(raw.device, None if value.dims else raw.dtype)
    if fills_padding:
        raw = where(memo_of(source.dims[axis]).mask(source.dims, axis, shape[axis], raw.device), raw, value)
    if not torch.is_tensor(value):
        return F.pad(raw, [0, 0] * (raw.ndim - axis - 1) + list(lengths), value=value)
    left, right = ([value.expand(*shape[:axis], length, *shape[axis + 1 :])] if length else [] for length in lengths)
    return torch.cat([*left, raw, *right], axis)


def _continued(raw: torch.Tensor, axis: int, lengths: Sequence[Any], mode: str) -> torch.Tensor:
    """The indices that continue an axis in both directions."""
    size = raw.shape[axis]
    places = torch.arange(-lengths[0], size + lengths[1], device=raw.device)
    if mode == "replicate":
        return places.clamp(0, size - 1)
    if mode == "circular":
        return places % size
    if mode == "reflect":
        return size - 1 - (places % max(2 * size - 2, 1) - size + 1).abs()
    raise ValueError(f'The mode of rf.pad is "constant", "replicate", "circular" or "reflect", not {mode!r}.')


def cum_concat_step(
    source: Tensor, *, prev_accum: Tensor, axis: Dim, out_spatial_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """Append one frame to each sequence of a history."""
    longer, (out_dim,) = pad(
        prev_accum,
        axes=[axis],
        padding=[(0, 1)],
        out_dims=[out_spatial_dim] if out_spatial_dim else None,
        value=source,
        handle_dynamic_dims=True,
    )
    return longer, out_dim
