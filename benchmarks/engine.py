"""What the engine adds to a step and to the start, beside RETURNN. The limit is a bare torch loop."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import BUNDLED_RETURNN, REAL_RETURNN, Comparison, measure, printed
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

_BATCH = 32


def step(directory: Path) -> Iterator[Comparison]:
    ours, theirs, bare = (min(own) for own in zip(*(_figures(directory, 2000, "step") for _ in range(5)), strict=True))
    yield Comparison("A step of a tiny model", ours, theirs, "ms", limit=bare)


def start(directory: Path) -> Iterator[Comparison]:
    runs = zip(*(_figures(directory, 1, "first step") for _ in range(7)), strict=True)
    ours, theirs, bare = map(min, runs)
    yield Comparison("From the start of the process to the first step", ours, theirs, limit=bare)


def _figures(directory: Path, steps: int, name: str) -> Iterator[float]:
    """Of the bundled runtime, RETURNN and the bare loop. A time of day counts from the start of the process."""
    if not (file := directory / "tokens.hdf").exists():
        random, count = np.random.default_rng(0), steps * _BATCH
        with SimpleHDFWriter(file, dim=100, ndim=1) as writer:
            tokens = random.integers(0, 100, (count, 15), np.int32)
            writer.insert_batch(tokens, random.integers(5, 16, count), list(map(str, range(count))))
    settings = f'train, num_epochs = {{"class": "HDFDataset", "files": [{str(file)!r}], "seq_ordering": "random"}}, 1\n'
    script = f'if __name__ == "__main__":\n    bare_loop({steps})\n'
    (directory / "config.py").write_text(Path(__file__).with_name("tiny_step.config").read_text() + settings + script)
    for launcher, runtime in (["-m", "returnn"], BUNDLED_RETURNN), (["-m", "returnn"], REAL_RETURNN), ([], {}):
        started, command = time.time(), (sys.executable, *launcher, "config.py")
        cost = measure(directory, *command, typed="", status=0, OMP_NUM_THREADS="1", **runtime)
        yield printed(cost, name) - (started if name == "first step" else 0)
