"""`forward_auto_split_batch_on_oom`: halving a batch until its parts fit into memory."""

import gc
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from returnn_runtime.batching import Padded
from returnn_runtime.errors import UserError
from returnn_runtime.log import logger

_Result = TypeVar("_Result")
# The CPU's allocator raises a plain RuntimeError, and TorchScript turns every error into one.
_SIGNS = ("DefaultCPUAllocator: can't allocate memory", "std::bad_alloc", "CUDA out of memory")


def in_parts_that_fit(
    batch: Padded, device: torch.device, compute: Callable[[Padded], _Result], consume: Callable[[_Result], None]
) -> None:
    """`consume` what `compute` makes of each part, in the batch's order. Only `compute` is ever repeated."""
    parts = [np.arange(len(batch))]
    while parts:
        rows = parts.pop()
        try:
            # On the CPU always a copy: a step may change its inputs in place before it fails.
            result = compute(batch if len(rows) == len(batch) and device.type != "cpu" else batch.subset(rows))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if len(rows) == 1:
                raise UserError(_too_large(batch, rows[0], device, error)) from error
        else:
            consume(result)
            del result
            continue
        # Only out here is the traceback gone, whose frames hold the tensors of the failed attempt.
        gc.collect()
        torch.cuda.empty_cache()
        logger.info("Out of memory with %d sequences, from %s on. Trying each half.", len(rows), batch.tags[rows[0]])
        parts += reversed(np.array_split(rows, 2))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in _SIGNS)


def _too_large(batch: Padded, row: int, device: torch.device, error: BaseException) -> str:
    lengths = {key: int(own[row]) for key, own in batch.lengths.items()}
    return (
        f"The sequence {str(batch.tags[row])!r}, with the lengths {lengths}, does not fit into the memory of {device} "
        f"even alone. Give the run more memory, or cut the sequence. The cause: {error!r}"
    )
