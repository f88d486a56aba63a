"""What the data benchmarks run in a process of its own, on whichever runtime `returnn` is."""

import sys
import time

import numpy as np

from returnn.datasets import init_dataset
from returnn.datasets.hdf import SimpleHDFWriter


def write(path: str, count: int, frames: int, dim: int) -> None:
    """Sequences of half to one and a half times `frames`. With `dim` 0 they are tokens."""
    random, step = np.random.default_rng(0), 1 if dim else 10_000
    writer = SimpleHDFWriter(path, dim=dim or 1000, ndim=2 if dim else 1)
    for first in range(0, count, step):
        lengths = random.integers(frames // 2, frames * 3 // 2 + 1, min(step, count - first))
        shape = (len(lengths), lengths.max())
        inputs = random.random((*shape, dim), np.float32) if dim else random.integers(0, 1000, shape, np.int32)
        writer.insert_batch(inputs, lengths.tolist(), [f"corpus/{first + n}" for n in range(len(lengths))])
    writer.close()


def order(path: str) -> None:
    started = time.process_time()
    dataset = init_dataset({"class": "HDFDataset", "files": [path], "seq_ordering": "laplace:.1000"})
    dataset.init_seq_order(epoch=1)
    print(f"seconds: {time.process_time() - started}\ncount: {dataset.num_seqs}")


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(sys.argv[2], *map(int, sys.argv[3:]))
    else:
        order(sys.argv[2])
