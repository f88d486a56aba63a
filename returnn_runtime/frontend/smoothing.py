"""Label smoothing, of the targets or of the gradient alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from returnn_runtime.frontend.gradients import scaled_gradient_ext
from returnn_runtime.frontend.indexing import sparse_to_dense, where
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, wrap

__all__ = ["label_smoothed_log_prob_gradient", "label_smoothing", "smooth_one_hot"]


def label_smoothing(prob: Tensor, smoothing: Any, *, axis: Dim | None = None) -> Tensor:
    """Move the share `smoothing` of each class's probability evenly to the other classes."""
    if prob.sparse_dim:
        return smooth_one_hot(prob, label_prob=1.0 - smoothing)
    factor, floor = _factor_and_floor(smoothing, _classes(prob, axis).extent)
    return prob * factor + floor  # type: ignore[no-any-return]


def smooth_one_hot(source: Tensor, *, label_prob: Any) -> Tensor:
    others = _classes(source, None).extent - 1
    return sparse_to_dense(source, label_value=label_prob, other_value=(1.0 - label_prob) / others)


def label_smoothed_log_prob_gradient(
    log_prob: Tensor, smoothing: Any, *, axis: Dim | None = None, exclude_labels: Sequence[int] | None = None
) -> Tensor:
    """`log_prob`, with the gradient that smoothed targets would give. It suits losses such as CTC too."""
    if not isinstance(smoothing, Tensor) and smoothing == 0:
        return log_prob
    axis = _classes(log_prob, axis)
    factor, floor = _factor_and_floor(smoothing, axis.extent - len(exclude_labels or ()))
    if exclude_labels:
        labels = torch.arange(axis.extent, device=log_prob.raw.device)
        is_excluded = wrap(torch.stack([labels == label for label in exclude_labels]).any(0), (axis,))
        factor, floor = where(is_excluded, 1.0, factor), where(is_excluded, 0.0, floor)
    return scaled_gradient_ext(log_prob, scale=factor, shift=-floor, scale_shift_by_sum_over_axis=axis)


def _classes(tensor: Tensor, axis: Dim | None) -> Dim:
    if (axis := axis or tensor.feature_dim_or_sparse_dim) is None:
        raise ValueError(f"Label smoothing needs `axis`, as {tensor} has neither a feature nor a sparse dimension.")
    return axis


def _factor_and_floor(smoothing: Any, classes: int) -> tuple[Any, Any]:
    floor = smoothing / (classes - 1)
    return 1.0 - classes * floor, floor
