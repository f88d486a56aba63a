"""Modules that keep running statistics of the training data."""

import math
from collections.abc import Sequence

from returnn_runtime import frontend as rf
from returnn_runtime.config import behavior
from returnn_runtime.frontend.arguments import as_dims
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules.averages import moments
from returnn_runtime.modules.base import Module, trains
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import align, axis_of
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.normalization")
def batch_norm_distributed_default() -> bool:
    return bool(behavior.config_switch("rf_batch_norm_distributed"))


@known_as("returnn.frontend.normalization")
class BatchNorm(Module):
    """Over all dimensions but `in_dim`. Unless `use_mask` is False, padding does not count."""

    def __init__(
        self,
        in_dim: Dim,
        *,
        affine: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-3,
        track_running_stats: bool = True,
        use_mask: bool | None = None,
        distributed: bool | None = None,
    ) -> None:
        self.in_dim, self.affine, self.momentum, self.eps, self.use_mask = in_dim, affine, momentum, eps, use_mask
        self.distributed = batch_norm_distributed_default() if distributed is None else distributed
        self.running_mean = Parameter([in_dim], auxiliary=True, initial=0.0) if track_running_stats else None
        self.running_variance = Parameter([in_dim], auxiliary=True, initial=1.0) if track_running_stats else None
        self.gamma = Parameter([in_dim], initial=1.0) if affine else None
        self.beta = Parameter([in_dim], initial=0.0) if affine else None

    def __call__(self, source: Tensor) -> Tensor:
        axis = axis_of(source.dims, self.in_dim)
        use_mask = any(dim.need_masking() for dim in source.dims) and (
            rf.use_mask_default(default=True, func_name="BatchNorm") if self.use_mask is None else self.use_mask
        )
        is_training = trains(BatchNorm.__call__)
        if not (use_mask or self.distributed):
            return self._fused(source, axis, is_training)
        mean: Tensor | None = self.running_mean
        variance: Tensor | None = self.running_variance
        if is_training or mean is None or variance is None:
            others = [dim for dim in source.dims if dim != self.in_dim]
            use_mask = bool(use_mask) or not behavior.is_on("moments_fixed_masking")
            mean, variance = moments(source, others, use_mask=use_mask, distributed=self.distributed)
            self._track(mean, variance)
        factor, gamma, beta = (variance.raw + self.eps).rsqrt(), self.gamma, self.beta
        out = (source - mean) * variance.holding(factor if gamma is None else factor * gamma.raw)
        return out if beta is None else out + beta

    def _fused(self, source: Tensor, axis: int, is_training: bool) -> Tensor:
        """Torch tracks the unbiased variance, and the other path the biased one. So does RETURNN."""
        shape = source.raw.shape
        is_ready = axis == 1 and len(shape) <= 3
        raw = source.raw if is_ready else source.raw.reshape(math.prod(shape[:axis]), shape[axis], -1)
        own = self.running_mean, self.running_variance, self.gamma, self.beta
        mean, variance, gamma, beta = (None if parameter is None else parameter.raw for parameter in own)
        raw = F.batch_norm(raw, mean, variance, gamma, beta, is_training or mean is None, self.momentum, self.eps)
        out = source.holding(raw if is_ready else raw.reshape(shape))
        out.feature_dim = self.in_dim
        return out

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        """A batch that has overflowed is left out, or it would spoil the model for good."""
        if self.running_mean is not None and self.running_variance is not None:
            with torch.no_grad():
                is_sound = mean.raw.isfinite()
                for running, seen in (self.running_mean.raw, mean.raw), (self.running_variance.raw, variance.raw):
                    running.add_(torch.where(is_sound, seen - running, 0), alpha=self.momentum)


@known_as("returnn.frontend.reduce")
class RunningMean(Module):
    """An exponential moving average over all dimensions but `in_dim`. A call updates it and returns it."""

    def __init__(
        self,
        in_dim: Dim | Sequence[Dim],
        *,
        alpha: float,
        dtype: str | None = None,
        is_prob_distribution: bool | None = None,
        update_only_in_train: bool = True,
    ) -> None:
        self.in_dim, self.shape = in_dim, as_dims(in_dim)
        self.alpha, self.is_prob_distribution = alpha, is_prob_distribution
        self.update_only_in_train = update_only_in_train
        uniform = 1 / math.prod(dim.extent for dim in self.shape) if is_prob_distribution else None
        self.mean = Parameter(self.shape, dtype, auxiliary=True, initial=uniform)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.update_only_in_train or trains(RunningMean.__call__):
            seen = rf.reduce_mean(x, axis=[dim for dim in x.dims if dim not in self.shape])
            self.mean.assign_add(self.alpha * (align(seen.raw, seen.dims, self.shape) - self.mean.raw))
        return self.mean
