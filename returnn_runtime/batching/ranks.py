"""An epoch that several ranks go through in step."""

from collections.abc import Iterable, Iterator

import torch
from torch import distributed

from returnn_runtime.batching.batch import Padded
from returnn_runtime.log import OF_ANY_RANK, logger

__all__ = ["until_any_is_dry"]


def until_any_is_dry(batches: Iterable[Padded], group: distributed.ProcessGroup | None = None) -> Iterator[Padded]:
    """`batches`, for as long as every rank has one. `group` must be able to reduce tensors on the CPU."""
    source, done = iter(batches), None
    while True:
        batch = next(source, None)
        all_have_one = torch.tensor([batch is not None], dtype=torch.int8)
        distributed.all_reduce(all_have_one, distributed.ReduceOp.MIN, group)
        if batch is None:
            return None
        if not all_have_one.item():
            return log_unread(distributed.get_rank(group), done, batch)
        done = batch.progress
        yield batch


def log_unread(rank: int, done: float | None, next_batch: Padded) -> None:
    left = "an unknown part" if next_batch.progress is None else f"{1 - (done or 0):.1%}"
    logger.info(
        "Another rank has run out of data. Rank %d leaves %s of its epoch unread.", rank, left, extra=OF_ANY_RANK
    )
