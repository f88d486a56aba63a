"""The tensors in what a module returns, side by side and without their padding."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from returnn_runtime.tensor import Dim, Tensor, TensorDict
from returnn_runtime.tensor.padding import raw_mask

Layout = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Leaf:
    path: str
    raw: torch.Tensor
    mask: torch.Tensor | None = None
    dims: tuple[Dim, ...] | None = None
    is_sizes: bool = False


def leaves(value: Any, path: str = "") -> Iterator[Leaf]:
    """A dynamic `Dim` counts as its sizes."""
    if isinstance(value, Tensor):
        yield Leaf(path, value.raw, raw_mask(value), value.dims)
    elif isinstance(value, Dim):
        yield from [] if value.dyn_size is None else [Leaf(path, value.dyn_size, is_sizes=True)]
    elif isinstance(value, torch.Tensor | int | float) or hasattr(value, "__array__"):
        yield Leaf(path, torch.as_tensor(value))
    elif isinstance(value, TensorDict):
        yield from leaves(value.data, path)
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaves(value[key], f"{path}[{key!r}]")
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif dataclasses.is_dataclass(value):
        yield from leaves({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, path)


def layout_for(shape: Sequence[int], wanted: Sequence[int], *, any_order: bool) -> Layout | None:
    """With `any_order`, axes are found by their sizes. Those of one size stay in their order."""
    if tuple(shape) == tuple(wanted):
        return lambda raw: raw
    own, theirs = ([size for size in sizes if size != 1] for sizes in (shape, wanted))
    if not any_order or sorted(own) != sorted(theirs):
        return None
    order: list[int] = []
    for size in theirs:
        order.append(next(axis for axis, mine in enumerate(own) if mine == size and axis not in order))
    return lambda raw: raw.reshape(own).permute(order).reshape(tuple(wanted))


@dataclass(frozen=True)
class Pair:
    """Both in the reference's layout, with 0 for padding."""

    reference: torch.Tensor
    candidate: torch.Tensor

    @classmethod
    def of(cls, reference: Leaf, candidate: Leaf, input_masks: Sequence[torch.Tensor]) -> "Pair | None":
        """None if their shapes do not fit. Without dimensions, padding is taken to be where that of an input is."""
        if not (arrange := _layout_between(reference, candidate)):
            return None
        mask = torch.ones_like(reference.raw, dtype=torch.bool)
        if reference.mask is not None:
            mask &= reference.mask
        if candidate.mask is not None:
            mask &= arrange(candidate.mask.expand(candidate.raw.shape))
        if reference.dims is None and candidate.dims is None:
            for known in [known for known in input_masks if known.shape == mask.shape[:2]][:1]:
                mask &= known.to(mask.device).reshape(*known.shape, *[1] * (mask.ndim - 2))
        return cls(*(torch.where(mask, raw, raw.new_zeros(())) for raw in (reference.raw, arrange(candidate.raw))))

    @property
    def difference(self) -> float:
        ours, theirs = self.candidate.detach().double(), self.reference.detach().double()
        return float(torch.where(ours == theirs, 0, ours - theirs).abs().max()) if ours.numel() else 0.0

    def is_close(self, rtol: float, atol: float) -> bool:
        if not (self.reference.is_floating_point() or self.candidate.is_floating_point()):
            return self.difference == 0
        return torch.allclose(self.candidate.double(), self.reference.double(), rtol, atol)


def _layout_between(reference: Leaf, candidate: Leaf) -> Layout | None:
    wanted, own = reference.dims, candidate.dims
    if wanted and own and len(set(wanted)) == len(own) and set(wanted) == set(own):
        return lambda raw: raw.permute([own.index(dim) for dim in wanted])
    return layout_for(candidate.raw.shape, reference.raw.shape, any_order=bool(wanted or own))
