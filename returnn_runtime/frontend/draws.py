"""Random tensors. They take from torch's generator what RETURNN takes, so a seed gives the same values in both."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from returnn_runtime.frontend.arguments import raw_over, torch_dtype
from returnn_runtime.frontend.reductions import top_k
from returnn_runtime.lazy import np, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.defaults import defaults

__all__ = [
    "get_random_state",
    "get_static_step_based_seed",
    "random",
    "random_choice_with_replacement",
    "random_choice_without_replacement",
    "random_normal",
    "random_truncated_normal",
    "random_uniform",
    "reset_step_random_state",
    "set_random_seed",
    "set_random_state",
]


class _StaticSeeds:
    """The seeds of draws with `static=True`, such as initial parameters. Other draws do not shift them."""

    def __init__(self) -> None:
        self.start = 42

    @functools.cached_property
    def stream(self) -> Any:
        return np.random.RandomState(self.start)


_static_seeds = _StaticSeeds()


def set_random_seed(seed: int) -> None:
    torch.manual_seed(seed)
    _static_seeds.start = (seed * 5393 + 1187) % 2**31
    reset_step_random_state()


def reset_step_random_state() -> None:
    _static_seeds.stream.seed(_static_seeds.start)


def get_static_step_based_seed(*, size: Any = None) -> Any:
    return _static_seeds.stream.randint(2**31, size=size)


def get_random_state() -> dict[str, bytes]:
    states = {f"cuda{index}": state for index, state in enumerate(torch.cuda.get_rng_state_all())}
    return {name: state.numpy().tobytes() for name, state in ({"cpu": torch.get_rng_state()} | states).items()}


def set_random_state(state: Mapping[str, bytes]) -> None:
    for name, data in state.items():
        raw = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        if name == "cpu":
            torch.set_rng_state(raw)
        else:
            torch.cuda.set_rng_state(raw, int(name.removeprefix("cuda") or 0))


def random(
    dims: Sequence[Dim],
    *,
    distribution: str,
    dtype: str | None = None,
    device: Any = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    mean: Any = None,
    stddev: Any = None,
    minval: Any = None,
    maxval: Any = None,
    seed: int | None = None,
    static: bool | None = None,
    out: Tensor | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """`distribution` is "uniform", "normal" or "truncated_normal". `like` supplies the dtype and the device.

    With `static` or a `seed` the draw has a generator of its own. With `out` it fills that tensor in place.
    """
    if distribution not in ("uniform", "normal", "truncated_normal"):
        raise ValueError(f'The distribution is "uniform", "normal" or "truncated_normal", not {distribution!r}.')
    if static and seed is None:
        seed = get_static_step_based_seed()
    if out is None:
        dtype = dtype or (defaults.int_dtype if sparse_dim else defaults.float_dtype if like is None else like.dtype)
        device = device or (defaults.device if like is None else like.device)
        raw = torch.empty([dim.extent for dim in dims], dtype=torch_dtype(dtype), device=device)
        out = wrap(raw, tuple(dims), sparse_dim, feature_dim, "random")
    if out.raw.is_meta:
        return out
    generator = None if seed is None else torch.Generator(out.raw.device).manual_seed(int(seed))
    low, high, mean, stddev = (raw_over(value, out.dims) for value in (minval, maxval, mean, stddev))
    mean, stddev = 0 if mean is None else mean, 1 if stddev is None else stddev
    with torch.no_grad():
        if distribution == "uniform":
            high = (out.sparse_dim.extent if out.sparse_dim else 1) if high is None else high
            _fill_uniform(out.raw, 0 if low is None else low, high, generator)
        elif distribution == "normal":
            out.raw.normal_(mean, stddev, generator=generator)
        else:
            low, high = mean - 2 * stddev if low is None else low, mean + 2 * stddev if high is None else high
            _fill_truncated(out.raw, mean, stddev, low, high, generator)
    return out


def _fill_uniform(raw: torch.Tensor, low: Any, high: Any, generator: torch.Generator | None) -> None:
    bounds = [bound for bound in (low, high) if torch.is_tensor(bound)]
    if any(bound.ndim or not (bound.is_cpu or raw.is_floating_point()) for bound in bounds):
        values = low + torch.rand(raw.shape, generator=generator, device=raw.device) * (high - low)
        raw.copy_(values if raw.is_floating_point() else values.floor())
    elif raw.is_floating_point():
        raw.uniform_(low, high, generator=generator)
    else:
        raw.random_(low, high, generator=generator)


def _fill_truncated(
    raw: torch.Tensor, mean: float, stddev: float, low: float, high: float, generator: torch.Generator | None
) -> None:
    """By inverting the distribution function, which takes one uniform number for each value."""
    width = stddev * math.sqrt(2)
    raw.uniform_(math.erf((low - mean) / width), math.erf((high - mean) / width), generator=generator)
    raw.erfinv_().mul_(width).add_(mean).clamp_(low, high)


def random_uniform(dims: Sequence[Dim], **options: Any) -> Tensor:
    """From `minval` (0) up to, but not including, `maxval` (1, or the number of classes)."""
    return random(dims, distribution="uniform", **options)


def random_normal(dims: Sequence[Dim], **options: Any) -> Tensor:
    return random(dims, distribution="normal", **options)


def random_truncated_normal(dims: Sequence[Dim], **options: Any) -> Tensor:
    """Between `minval` and `maxval`, by default within two standard deviations."""
    return random(dims, distribution="truncated_normal", **options)


def random_choice_without_replacement(
    *, log_probs: Tensor, axis: Dim | Sequence[Dim], num_samples_dim: Dim, noise_scale: Any = 1.0
) -> Any:
    """Indices into `axis`, by adding Gumbel noise and taking the best."""
    uniform = random_uniform(log_probs.dims, like=log_probs)
    noise = uniform.holding(-(-uniform.raw.log()).log())
    return top_k(log_probs + noise * noise_scale, axis=axis, k_dim=num_samples_dim)[1]


def random_choice_with_replacement(dims: Sequence[Dim], *, probs: Tensor, axis: Dim) -> Tensor:
    shared = [dim for dim in dims if dim in probs.dims]
    own = [dim for dim in dims if dim not in shared]
    rows = align(probs.raw, probs.dims, (*shared, axis)).reshape(-1, axis.extent)
    drawn = torch.multinomial(rows, math.prod(dim.extent for dim in own), replacement=True)
    return wrap(drawn.reshape([dim.extent for dim in shared + own]), (*shared, *own), axis).copy_transpose(dims)
