"""Lion on the CPU in one pass over memory, compiled by numba. It rounds where torch does, and so gives its bits."""

import functools
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from returnn_runtime.optim.lion_table import BLOCK, GRAD, MOMENTUM, PARAM, RULE, SIZE, START, Kernel, Table

_BLOCKS_PER_THREAD = 256  # fewer take less time than the thread's start


@functools.cache
def kernel(dtype: torch.dtype) -> Kernel:
    """For float32 or float64."""
    real = np.dtype(f"f{dtype.itemsize}")
    update_blocks = _compiled(real)

    def launch(table: Table) -> None:
        rules = np.array([[float(factor) for factor in rule] for rule in table.rules], real)
        threads = max(1, min(torch.get_num_threads(), table.blocks // _BLOCKS_PER_THREAD))
        own, *others = pairwise(table.blocks * thread // threads for thread in range(threads + 1))
        # numba's own threads would be a second pool beside torch's, and one that does not survive a fork.
        with ThreadPoolExecutor(threads) as pool:
            running = [pool.submit(update_blocks, table.rows, rules, *share) for share in others]
            update_blocks(table.rows, rules, *own)
        for share in running:
            share.result()

    return launch


def _compiled(real: np.dtype[Any]) -> Callable[..., None]:
    def update_blocks(rows: Any, rules: Any, first_block: int, end_block: int) -> None:
        zero, one = np.arange(2).astype(rules.dtype)
        for row in rows:
            first = max((first_block - row[START]) * BLOCK, 0)
            count = min((end_block - row[START]) * BLOCK, row[SIZE]) - first
            if count <= 0:
                continue
            skipped = first * rules.itemsize
            params = carray(_pointer(row[PARAM] + skipped), count, rules.dtype)
            grads = carray(_pointer(row[GRAD] + skipped), count, rules.dtype)
            momenta = carray(_pointer(row[MOMENTUM] + skipped), count, rules.dtype)
            shrink, step, blend_old, blend_new, memory_old, memory_new = rules[row[RULE]]
            for index in range(count):
                grad, momentum = grads[index], momenta[index]
                blend = _multiply_add(grad, blend_new, momentum * blend_old)
                sign = (one if blend > zero else zero) - (one if blend < zero else zero)
                momenta[index] = momentum = _multiply_add(grad, memory_new, momentum * memory_old)
                params[index] = params[index] * shrink + sign * step + momentum * zero

    # numba numbers the variants of a function without a lock, so processes that start together could swap the code
    # for two types, or for two nodes' CPUs. It names the files after the function: each variant gets its own.
    cpu = zlib.crc32(repr(cpu_target.target_context.codegen().magic_tuple()).encode())
    update_blocks.__qualname__ = f"update_{real}_{cpu:08x}"
    signature = f"void(int64[:, ::1], {real}[:, ::1], int64, int64)"
    compiled: Callable[..., None]
    try:
        compiled = numba.njit(signature, nogil=True, cache=True)(update_blocks)
    except Exception:  # no folder can be written, the disk is full, or a cached file is damaged
        compiled = numba.njit(signature, nogil=True)(update_blocks)
    return compiled


def _pointer_code(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), emit


def _multiply_add_code(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once on a CPU that has the instruction, like torch's `add` with `alpha`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = arguments[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [real], ir.FunctionType(real, [real] * 3))
        return builder.call(function, arguments)

    return a(a, b, c), emit


_pointer: Any = intrinsic(_pointer_code)
_multiply_add: Any = intrinsic(_multiply_add_code)
