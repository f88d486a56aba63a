"""Lion on a GPU: one Triton launch for a whole table, with one program for each block."""

# Triton reads a kernel's annotations as its own types, so most arguments can have none.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from returnn_runtime.optim import lion_table
from returnn_runtime.optim.lion_table import Table
from returnn_runtime.optim.lion_torch import Rule

ELEMENTS = {torch.float32: tl.float32, torch.bfloat16: tl.bfloat16, torch.float16: tl.float16}

# A thread takes 8 elements, which are 16 bytes of the narrowest type. Only `tl.fma` fuses, so rounding is torch's.
OPTIONS = {"num_warps": lion_table.BLOCK // (32 * 8), "enable_fp_fusion": False}

_PARAM, _GRAD, _MOMENTUM = map(tl.constexpr, (lion_table.PARAM, lion_table.GRAD, lion_table.MOMENTUM))
_SIZE, _RULE, _START = map(tl.constexpr, (lion_table.SIZE, lion_table.RULE, lion_table.START))
_COLUMNS, _BLOCK, _FACTORS = map(tl.constexpr, (lion_table.COLUMNS, lion_table.BLOCK, len(Rule._fields)))


def launch(table: Table) -> None:
    """Queues the work on the current stream, and waits for nothing."""
    rows, rules = _upload(table)
    with torch.cuda.device_of(rows):
        update_blocks[(table.blocks,)](rows, len(table.rows), rules, ELEMENTS[table.dtype], **OPTIONS)


def _upload(table: Table) -> tuple[Tensor, Tensor]:
    """Rows and rules travel in one copy. Factors that are on a GPU already are filled in there."""
    factors = [factor for rule in table.rules for factor in rule]
    remote = {place: each for place, each in enumerate(factors) if isinstance(each, Tensor) and not each.is_cpu}
    local = np.array([0 if place in remote else float(each) for place, each in enumerate(factors)], np.float32)
    packed = torch.from_numpy(np.concatenate([table.rows.ravel().view(np.uint8), local.view(np.uint8)]))
    if table.device.type == "cuda":  # Triton's interpreter works on the CPU's memory
        # Torch reuses pinned memory only once the copy from it is done.
        packed = packed.pin_memory().to(table.device, non_blocking=True)
    rows, rules = packed[: table.rows.nbytes].view(torch.int64), packed[table.rows.nbytes :].view(torch.float32)
    for place, factor in remote.items():
        rules[place].copy_(factor)
    return rows, rules


# Nothing is specialised, so that every launch runs the very code that passed the self-check.
@triton.jit(do_not_specialize=["rows", "row_count", "rules"])
def update_blocks(rows, row_count, rules, element: tl.constexpr):
    block = tl.program_id(0)
    row = _row_of(block, rows, row_count)
    first = (block - tl.load(row + _START)) * _BLOCK  # in 64 bits
    count = tl.load(row + _SIZE) - first
    rule = rules + tl.load(row + _RULE) * _FACTORS
    skipped = first * (element.primitive_bitwidth // 8)
    params = tl.load(row + _PARAM) + skipped
    grads = tl.load(row + _GRAD) + skipped
    momenta = tl.load(row + _MOMENTUM) + skipped
    lanes = tl.arange(0, _BLOCK)
    # Triton emits 16-byte accesses only for a pointer that is promised to be aligned, and without a mask.
    if (count >= _BLOCK) & ((params | grads | momenta) % 16 == 0):
        _update(_aligned(params, element), _aligned(grads, element), _aligned(momenta, element), rule, lanes, None)
    else:
        # With the same shape as above, these scalar loads would get its layout, and would not be coalesced.
        row_of_lanes = lanes[None, :]
        pointer: tl.constexpr = tl.pointer_type(element)
        _update(params.to(pointer), grads.to(pointer), momenta.to(pointer), rule, row_of_lanes, row_of_lanes < count)


@triton.jit
def _row_of(block, rows, row_count):
    """The last row that starts at or before `block`, by bisection."""
    low = 0
    high = row_count
    while high - low > 1:
        middle = (low + high) // 2
        has_begun = tl.load(rows + middle * _COLUMNS + _START) <= block
        low = tl.where(has_begun, middle, low)
        high = tl.where(has_begun, high, middle)
    return rows + low * _COLUMNS


@triton.jit
def _aligned(address, element: tl.constexpr):
    return tl.multiple_of(address.to(tl.pointer_type(element)), 16)


@triton.jit
def _update(params, grads, momenta, rule, lanes, mask):
    param = tl.load(params + lanes, mask).to(tl.float32)
    grad = tl.load(grads + lanes, mask).to(tl.float32)
    momentum = tl.load(momenta + lanes, mask).to(tl.float32)
    shrink, step = tl.load(rule), tl.load(rule + 1)
    blend_old, blend_new = tl.load(rule + 2), tl.load(rule + 3)
    memory_old, memory_new = tl.load(rule + 4), tl.load(rule + 5)

    blend = tl.fma(grad, blend_new, momentum * blend_old)
    sign = (blend > 0).to(tl.float32) - (blend < 0).to(tl.float32)
    momentum = tl.fma(grad, memory_new, momentum * memory_old)
    tl.store(params + lanes, param * shrink + sign * step + momentum * 0.0, mask)
    tl.store(momenta + lanes, momentum, mask)
