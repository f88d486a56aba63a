"""Piecewise linear functions, such as a loss scale that follows the training step."""

from collections.abc import Mapping
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.lazy import torch
from returnn_runtime.modules.base import Module
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.piecewise_linear")
class PiecewiseLinear(Module):
    """Through `points`, and constant beyond the first and the last."""

    def __init__(self, points: Mapping[float, float | Tensor]) -> None:
        if not points:
            raise ValueError(f"{self!r} needs at least one point.")
        keys = sorted(points)
        self.points_dim = Dim(len(keys), name="points")
        values, _ = rf.stack([rf.convert_to_tensor(points[key]) for key in keys], out_dim=self.points_dim)
        self._keys = Parameter([self.points_dim], auxiliary=True, initial=keys)
        self._values = Parameter(values, auxiliary=True)

    def __call__(self, x: Tensor) -> Tensor:
        keys, values = self._keys.raw, self._values.raw
        at = x.raw.to(keys).clamp(keys[0], keys[-1])
        after = torch.searchsorted(keys, at.detach().contiguous()).clamp(1, None).clamp(None, len(keys) - 1)
        before = (after - 1).clamp(0)
        share = (at - keys[before]) / torch.where(after > before, keys[after] - keys[before], 1)
        share = share.reshape([*share.shape, *[1] * (values.ndim - 1)])
        raw = values[before] + share * (values[after] - values[before])
        return wrap(raw, (*x.dims, *self._values.dims[1:]))


@known_as("returnn.frontend.stepwise_scheduler")
class PiecewiseLinearStepwiseScheduler(PiecewiseLinear):
    """The value at the present step. It ignores its arguments."""

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(rf.convert_to_tensor(rf.get_run_ctx().step))
