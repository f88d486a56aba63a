"""Random initial values. They come from `rf.set_random_seed`'s stream of seeds, not from torch's generator."""

import math
from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.upstream import known_as

_TRUNCATED_STDDEV = 0.87962566103423978  # of a standard normal distribution that is cut at -2 and 2
_MODES = ("fan_in", "fan_out", "fan_avg")
_DISTRIBUTIONS = ("normal", "truncated_normal", "untruncated_normal", "uniform")


@known_as("returnn.frontend.init")
class ParamInit:
    def __call__(self, dims: Sequence[Dim], dtype: str | None, **options: Any) -> Any:
        """`options` are `sparse_dim`, `device` and `out`, as for `rf.random`."""
        raise NotImplementedError


ParamInitType = Tensor | ParamInit | float


@known_as("returnn.frontend.init")
class Normal(ParamInit):
    def __init__(self, stddev: float, *, truncated: bool = True, dtype: str | None = None) -> None:
        if stddev <= 0:
            raise ValueError(f"stddev must be positive, but is {stddev}.")
        self.stddev, self.truncated, self.dtype = stddev, truncated, dtype or rf.get_default_float_dtype()

    def __call__(self, dims: Sequence[Dim], dtype: str | None, **options: Any) -> Tensor:
        kind = "truncated_normal" if self.truncated else "normal"
        return rf.random(dims, dtype=dtype or self.dtype, distribution=kind, stddev=self.stddev, static=True, **options)


@known_as("returnn.frontend.init")
class VarianceScaling(ParamInit):
    """The variance is `scale` over the number of inputs or outputs, or their mean. "normal" is truncated."""

    scale, mode, distribution = 1.0, "fan_in", "truncated_normal"

    def __init__(
        self,
        scale: float | None = None,
        mode: str | None = None,
        distribution: str | None = None,
        dtype: str | None = None,
    ) -> None:
        given = {"scale": scale, "mode": mode, "distribution": distribution}
        vars(self).update({name: value for name, value in given.items() if value is not None})
        self.dtype = dtype or rf.get_default_float_dtype()
        if self.scale <= 0 or self.mode not in _MODES or self.distribution not in _DISTRIBUTIONS:
            raise ValueError(
                f"Expected a positive scale, one of {_MODES} and one of {_DISTRIBUTIONS}, but got {given}."
            )

    def __call__(self, dims: Sequence[Dim], dtype: str | None, **options: Any) -> Tensor:
        fan_in, fan_out = _fans([dim.extent for dim in dims])
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        variance, dtype = self.scale / max(1, fan), dtype or self.dtype
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            options |= {"distribution": "uniform", "minval": -limit, "maxval": limit}
        elif self.distribution == "untruncated_normal":
            options |= {"distribution": "normal", "stddev": math.sqrt(variance)}
        else:
            options |= {"distribution": "truncated_normal", "stddev": math.sqrt(variance) / _TRUNCATED_STDDEV}
        return rf.random(dims, dtype=dtype, static=True, **options)


@known_as("returnn.frontend.init")
class Glorot(VarianceScaling):
    mode, distribution = "fan_avg", "uniform"


@known_as("returnn.frontend.init")
class He(VarianceScaling):
    scale, distribution = 2.0, "normal"


@known_as("returnn.frontend.init")
class HeUniform(He):
    distribution = "uniform"


HeNormal = He


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    """A matrix is [in, out], and a filter is [out, in, *window]."""
    if len(shape) > 2:
        window = math.prod(shape[2:])
        return shape[1] * window, shape[0] * window
    return (shape[0], shape[-1]) if shape else (1, 1)
