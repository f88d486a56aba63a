"""SpecAugment (Park et al., 2019): random stretches of frames and of features are blanked."""

from collections.abc import Collection, Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.lazy import torch
from returnn_runtime.modules.base import trains
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.upstream import known_as

Count = int | Tensor


@known_as("returnn.frontend.audio.specaugment")
def specaugment(
    x: Tensor,
    *,
    spatial_dim: Dim,
    feature_dim: Dim | None = None,
    global_train_step_dependent: bool = True,
    only_on_train: bool = True,
    max_consecutive_spatial_dims: Count = 20,
    max_consecutive_feature_dims: int | None = None,
    num_spatial_mask_factor: int = 100,
    num_masks_per_seq: bool | None = None,
    steps: Sequence[int] = (0, 1000, 2000),
) -> Tensor:
    """From each of the three `steps` on there are more masks: at last up to 4 per `num_spatial_mask_factor` frames."""
    context = rf.get_run_ctx()
    if only_on_train and not trains(specaugment):
        return x
    if (feature_dim := feature_dim or x.feature_dim) is None:
        raise ValueError(f"specaugment needs a feature_dim, as {x} has none.")
    early, middle, late = (int(not global_train_step_dependent or context.step >= step) for step in steps)
    if num_spatial_mask_factor > 0 and (isinstance(widest := max_consecutive_spatial_dims, Tensor) or widest > 0):
        if num_masks_per_seq is None:
            num_masks_per_seq = behavior.is_on("specaugment_num_masks_per_seq")
        lengths = spatial_dim.get_size_tensor()
        frames = lengths if num_masks_per_seq else wrap(lengths.raw.max(), ())
        most = (frames.raw // num_spatial_mask_factor).clamp(2) * (early + middle + 2 * late)
        fewest = frames.holding(frames.raw.clamp(None, middle + late))
        counts = _counts(x, [spatial_dim, feature_dim], fewest, frames.holding(most.minimum(frames.raw)))
        x = _with_masks(x, spatial_dim, counts, widest, 0.0)
    widest = feature_dim.extent // 5 if max_consecutive_feature_dims is None else max_consecutive_feature_dims
    if widest > 0:
        counts = _counts(x, [spatial_dim, feature_dim], middle + late, 2 * early + middle + 2 * late)
        x = _with_masks(x, feature_dim, counts, widest, 0.0)
    return x


@known_as("returnn.frontend.audio.specaugment")
def random_mask(
    x: Tensor,
    *,
    mask_axis: Dim,
    broadcast_axis: Dim | Collection[Dim],
    min_num: Count,
    max_num: Count,
    max_dims: Count,
    mask_value: Any = 0.0,
    max_num_bound: int | None = None,
) -> Tensor:
    """`min_num` to `max_num` masks of up to `max_dims` along `mask_axis`, which are the same along `broadcast_axis`."""
    covered = [mask_axis, *([broadcast_axis] if isinstance(broadcast_axis, Dim) else broadcast_axis)]
    if isinstance(min_num, int) and isinstance(max_num, int) and min_num == max_num:
        counts = rf.constant(min_num, dims=x.remaining_dims(covered), dtype="int32", device="cpu")
    else:
        counts = _counts(x, covered, min_num, max_num)
    return _with_masks(x, mask_axis, counts, max_dims, mask_value)


@known_as("returnn.frontend.audio.specaugment")
def mask(x: Tensor, *, mask_axis: Dim, pos: Tensor, max_amount: Count, mask_value: Any = 0.0) -> Tensor:
    """One mask of up to `max_amount` from `pos` on."""
    return rf.where(_stretches(mask_axis, pos, max_amount), mask_value, x)


def _counts(x: Tensor, covered: Sequence[Dim], fewest: Count, most: Count) -> Tensor:
    """On the CPU, as the largest one becomes a shape."""
    return rf.random_uniform(x.remaining_dims(covered), minval=fewest, maxval=most + 1, dtype="int32", device="cpu")


def _with_masks(x: Tensor, axis: Dim, counts: Tensor, widest: Count, value: Any) -> Tensor:
    """The masks begin at the places that draw the highest numbers, and so at different ones."""
    lots = rf.random_uniform([*counts.dims, axis], minval=0.0, maxval=1.0, device=x.device).copy_masked(
        -1.0, dims=[axis]
    )
    masks = Dim(min(int(counts.raw.max()), axis.extent), name="masks")
    starts = wrap(lots.raw.topk(masks.extent).indices, (*counts.dims, masks))
    device = starts.raw.device
    is_used = torch.arange(masks.extent, device=device) < counts.raw.to(device, non_blocking=True).unsqueeze(-1)
    is_hit = (_stretches(axis, starts, widest).raw & is_used.unsqueeze(-1)).any(-2)
    return rf.where(wrap(align(is_hit, lots.dims, x.dims).expand(x.raw.shape), x.dims), value, x)


def _stretches(axis: Dim, starts: Tensor, widest: Count) -> Tensor:
    """Whether each place along `axis` is in a stretch of random width from `starts`, within its sequence."""
    widths = rf.random_uniform(starts.dims, minval=1, maxval=widest + 1, dtype="int32", device=starts.device)
    offsets = torch.arange(axis.extent, device=starts.raw.device) - starts.raw.unsqueeze(-1)
    is_inside = wrap((offsets >= 0) & (offsets < widths.raw.unsqueeze(-1)), (*starts.dims, axis))
    return is_inside.copy_masked(False, dims=[axis])
