"""Lion's update in torch's own operations: the path that takes any tensor, and that the kernels must agree with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_FULL_PRECISION = (torch.float32, torch.float64)

# A batch needs a temporary copy of itself, which should stay in a CPU's cache and take little of a GPU's memory.
_CPU_BATCH, _GPU_BATCH = 1 << 16, 1 << 24


class Rule(NamedTuple):
    """One group's factors for one step, in the order in which the kernels read them.

        param = shrink * param + step * sign(blend_old * momentum + blend_new * grad)
        momentum = memory_old * momentum + memory_new * grad
        param += 0 * momentum

    The sign of NaN is 0, so without the last line a non-finite gradient would freeze a parameter unnoticed.
    """

    shrink: float | Tensor
    step: float | Tensor
    blend_old: float
    blend_new: float
    memory_old: float
    memory_new: float


Update = tuple[Tensor, Tensor, Tensor, Rule]
"""A parameter, its gradient, its momentum and its rule."""


def apply(updates: Sequence[Update]) -> None:
    """The result is that of applying them one after the other, also where parameters share memory."""
    for batch in _batches(updates):
        if len(batch) == 1:
            _apply_one(*batch[0])
        else:
            params, grads, momenta, rules = zip(*batch, strict=True)
            _apply_many(params, grads, momenta, rules[0])


def _batches(updates: Sequence[Update]) -> Iterator[list[Update]]:
    """Runs of updates that have one rule and no storage in common."""
    batch: list[Update] = []
    storages: set[int] = set()
    room = 0
    for update in updates:
        param, _, _, rule = update
        storage = param.untyped_storage().data_ptr() if _can_batch(update) else None
        if batch and (storage is None or storage in storages or param.numel() > room or rule is not batch[0][3]):
            yield batch
            batch, storages = [], set()
        if storage is None:
            yield [update]
            continue
        if not batch:
            room = _CPU_BATCH if param.is_cpu else _GPU_BATCH
        batch.append(update)
        storages.add(storage)
        room -= param.numel()
    if batch:
        yield batch


def _can_batch(update: Update) -> bool:
    param, _, momentum, rule = update
    return (
        not torch.compiler.is_compiling()
        and type(param) in PLAIN_TYPES
        and param.layout is torch.strided
        # `_foreach_mul_` may round its factor to the tensors' type, and bfloat16 has no 0.99.
        and param.dtype is momentum.dtype in _FULL_PRECISION
        and not isinstance(rule.shrink, Tensor)
    )


def _apply_one(param: Tensor, grad: Tensor, momentum: Tensor, rule: Rule) -> None:
    direction = momentum.mul(rule.blend_old).add_(grad, alpha=rule.blend_new).sign_()
    if isinstance(rule.shrink, Tensor):
        param.mul_(_beside(param, rule.shrink))
    elif rule.shrink != 1:
        param.mul_(rule.shrink)
    if isinstance(rule.step, Tensor):  # as `alpha` it would be fetched from the GPU
        param.add_(direction.mul_(_beside(param, rule.step)))
    else:
        param.add_(direction, alpha=rule.step)
    momentum.mul_(rule.memory_old).add_(grad, alpha=rule.memory_new)
    param.add_(momentum, alpha=0)


def _beside(param: Tensor, factor: Tensor) -> Tensor:
    return factor if factor.is_cpu else factor.to(param.device)


def _apply_many(params: tuple[Tensor, ...], grads: tuple[Tensor, ...], momenta: tuple[Tensor, ...], rule: Rule) -> None:
    directions = torch._foreach_mul(momenta, rule.blend_old)
    torch._foreach_add_(directions, grads, alpha=rule.blend_new)
    torch._foreach_sign_(directions)
    if rule.shrink != 1:
        torch._foreach_mul_(params, rule.shrink)
    torch._foreach_add_(params, directions, alpha=float(rule.step))
    torch._foreach_mul_(momenta, rule.memory_old)
    torch._foreach_add_(momenta, grads, alpha=rule.memory_new)
    torch._foreach_add_(params, momenta, alpha=0)
