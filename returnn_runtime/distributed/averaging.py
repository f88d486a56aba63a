"""Means of tensors over all ranks, in place and in a fixed order, so that a resumed run rounds as an unbroken one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import distributed

_BUCKET_BYTES = 64 << 20


@torch.no_grad()
def in_buckets(tensors: Iterable[torch.Tensor], collective: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Replace `tensors` by what `collective` makes of them, joined into a few flat ones."""
    for bucket in _buckets(tensors):
        flat = collective(torch.cat([tensor.reshape(-1) for tensor in bucket]))
        for tensor, piece in zip(bucket, torch.split(flat, [tensor.numel() for tensor in bucket]), strict=True):
            tensor.copy_(piece.view_as(tensor))


def average(tensors: Iterable[torch.Tensor], cpu_group: Any = None, *, is_precise: bool = False) -> None:
    """Whole numbers, which are counters, get their maximum. With a `cpu_group`, the work is done there.

    `is_precise` sums in 64 bits, which leaves constants as they are, even a mask of the lowest float.
    """

    def reduced(flat: torch.Tensor) -> torch.Tensor:
        flat = flat.cpu() if cpu_group else flat
        flat = flat.double() if is_precise and flat.is_floating_point() else flat
        is_counter = not (flat.is_floating_point() or flat.is_complex())
        distributed.all_reduce(flat, distributed.ReduceOp.MAX if is_counter else distributed.ReduceOp.SUM, cpu_group)
        return flat if is_counter else flat.div_(distributed.get_world_size())

    in_buckets(tensors, reduced)


def average_gradients(parameters: Sequence[torch.Tensor], control: Any) -> None:
    """A gradient that only some ranks have is 0 on the others."""
    is_used = torch.tensor([parameter.grad is not None for parameter in parameters], dtype=torch.uint8)
    distributed.all_reduce(is_used, distributed.ReduceOp.MAX, control)
    used = [parameter for parameter, flag in zip(parameters, is_used.tolist(), strict=True) if flag]
    for parameter in used:
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
    average(parameter.grad for parameter in used if parameter.grad is not None)


def average_optimizer(optimizer: torch.optim.Optimizer, control: Any, cpu_group: Any = None) -> None:
    """Only what all ranks have. `step` gets its maximum, and what is no tensor is left as it is."""
    states = [optimizer.state.get(parameter, {}) for group in optimizer.param_groups for parameter in group["params"]]
    is_shared = torch.tensor([bool(state) for state in states], dtype=torch.uint8)
    distributed.all_reduce(is_shared, distributed.ReduceOp.MIN, control)
    shared = [state for state, flag in zip(states, is_shared.tolist(), strict=True) if flag]
    entries = [(key, value) for state in shared for key, value in sorted(state.items()) if torch.is_tensor(value)]
    average([value for key, value in entries if key != "step"], cpu_group)

    def latest(flat: torch.Tensor) -> torch.Tensor:
        distributed.all_reduce(flat := flat.cpu(), distributed.ReduceOp.MAX, control)
        return flat

    in_buckets([value for key, value in entries if key == "step"], latest)


def _buckets(tensors: Iterable[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    filling: dict[object, tuple[list[torch.Tensor], int]] = {}
    for tensor in tensors:
        bucket, size = filling.pop(kind := (tensor.device, tensor.dtype), ([], 0))
        bucket.append(tensor)
        if (size := size + tensor.nbytes) < _BUCKET_BYTES:
            filling[kind] = bucket, size
        else:
            yield bucket
    yield from (bucket for bucket, _ in filling.values())
