"""Lion's updates as tables of addresses, which is how a kernel takes many tensors at once.

A table is made anew for each step, so it cannot outlive the memory that it points to.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from returnn_runtime.optim.lion_torch import PLAIN_TYPES, Rule, Update

PARAM, GRAD, MOMENTUM, SIZE, RULE, START = range(6)
"""A row's columns: three addresses, the number of elements, an index into the rules, and the row's first block."""
COLUMNS = 6

BLOCK = 2048
"""Kernels divide their work into blocks of this many elements. Each tensor begins a new one."""

Kind = tuple[torch.device, torch.dtype]
Kernel = Callable[["Table"], None]


@dataclass(frozen=True)
class Table:
    """Updates of one kind, none of which shares memory with another."""

    device: torch.device
    dtype: torch.dtype
    rows: NDArray[np.int64]
    rules: list[Rule]
    blocks: int
    written: list[Tensor]

    def run(self, kernel: Kernel) -> None:
        kernel(self)
        # Autograd then refuses a backward pass through the old values, as after any operation in place.
        torch.autograd.graph.increment_version(self.written)


def tabulate(updates: Sequence[Update], has_kernel: Callable[[Kind], bool]) -> tuple[list[Table], list[Update]]:
    """A table for each kind that has a kernel, and the updates that fit none, in their order."""
    places: dict[Kind | None, list[int]] = defaultdict(list)
    for place, (param, grad, momentum, _) in enumerate(updates):
        places[_kind(param, grad, momentum)].append(place)
    left = places.pop(None, [])
    taken = _storages([updates[place][0] for place in left])
    tables = []
    for kind, members in places.items():
        if kind is not None and has_kernel(kind):
            table, refused = _table(kind, [updates[place] for place in members], taken)
            tables += [table] if table.blocks else []
            left += [members[index] for index in refused]
        else:
            left += members
    return tables, [updates[place] for place in sorted(left)]


def _kind(param: Tensor, grad: Tensor, momentum: Tensor) -> Kind | None:
    """None unless the three are gapless runs of plain memory, with their elements in the same order."""
    device, dtype = param.device, param.dtype
    alike = (
        type(param) in PLAIN_TYPES
        and type(grad) is type(momentum) is Tensor
        and param.layout is grad.layout is momentum.layout is torch.strided
        and dtype is grad.dtype is momentum.dtype
        and device == grad.device == momentum.device
        and param.shape == grad.shape == momentum.shape
        and not (param.is_neg() or grad.is_neg() or momentum.is_neg())
    )
    if alike and (
        (param.is_contiguous() and grad.is_contiguous() and momentum.is_contiguous())
        or _permuted_alike(param, grad, momentum)
    ):
        return device, dtype
    return None


def _permuted_alike(*tensors: Tensor) -> bool:
    axes = sorted(range(tensors[0].ndim), key=tensors[0].stride, reverse=True)
    return all(tensor.permute(axes).is_contiguous() for tensor in tensors)


def _storages(params: Sequence[Tensor]) -> NDArray[np.int64]:
    """The first and the end address of the memory that each may write."""
    plain = [
        param.untyped_storage() for param in params if type(param) in PLAIN_TYPES and param.layout is torch.strided
    ]
    return np.array([(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in plain], np.int64).reshape(-1, 2)


def _table(kind: Kind, updates: Sequence[Update], taken: NDArray[np.int64]) -> tuple[Table, list[int]]:
    """Also the indices of the updates that were left out."""
    params, grads, momenta, own_rules = zip(*updates, strict=True)
    rules = {id(rule): rule for rule in own_rules}
    numbers = {key: number for number, key in enumerate(rules)}
    rows = np.empty((len(updates), COLUMNS), np.int64)
    for column, tensors in (PARAM, params), (GRAD, grads), (MOMENTUM, momenta):
        rows[:, column] = list(map(Tensor.data_ptr, tensors))
    rows[:, SIZE] = list(map(Tensor.numel, params))
    rows[:, RULE] = [numbers[id(rule)] for rule in own_rules]

    firsts = rows[:, [PARAM, GRAD, MOMENTUM]]
    spans = np.stack([firsts, firsts + rows[:, [SIZE]] * kind[1].itemsize], axis=-1).reshape(-1, 2)
    shared = _overlapping(np.concatenate([spans, taken]))[: len(spans)].reshape(firsts.shape)
    refused = (shared | (firsts == 0)).any(axis=1)  # a tensor without memory has address 0
    filled = rows[:, SIZE] > 0
    rows = rows[filled & ~refused]
    blocks = -(-rows[:, SIZE] // BLOCK)
    rows[:, START] = blocks.cumsum() - blocks
    table = Table(*kind, rows, list(rules.values()), int(blocks.sum()), [*params, *momenta])
    return table, np.flatnonzero(filled & refused).tolist()


def _overlapping(spans: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each (first, end), whether it meets another."""
    order = spans[:, 0].argsort()
    firsts, ends = spans[order].T
    found = np.zeros(len(spans), bool)
    found[order[1:]] = firsts[1:] < np.maximum.accumulate(ends)[:-1]
    found[order[:-1]] |= ends[:-1] > firsts[1:]
    return found
