"""The least that reading can cost: bare NumPy on a memory map, with no checks, tags or training loop."""

import time
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from returnn_runtime.batching import BatchLimits, plan_batches
from returnn_runtime.datasets.hdf import HDFDataset


def padding_rate(path: Path, batch_size: int) -> float:
    """Sequences per second of CPU time, in the batches that a training has."""
    with HDFDataset([path], seq_ordering="laplace:.1000") as dataset:
        plan = plan_batches(dataset.take(1, dataset.order(1)), BatchLimits(batch_size=batch_size))
        batches, lengths = [batch.indices for batch in plan], dataset.sort_lengths()
    with h5py.File(path) as file:
        stored = file["inputs"]
        rows = np.asarray(np.memmap(path, stored.dtype, "r", stored.id.get_offset(), stored.shape))
    starts, started = np.cumsum(lengths) - lengths, time.process_time()
    for indices in batches:
        _padded(rows, starts[indices], lengths[indices])
    return len(lengths) / (time.process_time() - started)


def ordering_seconds(path: Path) -> float:
    started = time.process_time()
    with h5py.File(path) as file:
        lengths = file["seqLengths"][:, 0]
    bins = np.random.RandomState(1).permutation(len(lengths)).reshape(-1, 1000)
    np.take_along_axis(bins, np.argsort(lengths.astype(np.int16)[bins], kind="stable"), 1)
    return time.process_time() - started


def _padded(rows: NDArray[np.generic], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.generic]:
    steps = np.arange(lengths.max())
    if rows.ndim == 1:
        return np.where(steps < lengths[:, None], rows.take(starts[:, None] + steps, mode="clip"), 0)
    batch = np.zeros((len(starts), len(steps), *rows.shape[1:]), rows.dtype)
    for slot, start, length in zip(batch, starts.tolist(), lengths.tolist(), strict=True):
        slot[:length] = rows[start : start + length]
    return batch
