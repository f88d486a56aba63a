"""The example's generated config on the bundled runtime and on RETURNN."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import MEROPE, REAL_RETURNN, Comparison, measure

_WORDS = 20_000


def example(directory: Path) -> Iterator[Comparison]:
    measure(directory, MEROPE, "init", ".", "--example", "g2p")
    measure(directory, MEROPE, "run", f"g2p.experiment.py({_WORDS})")
    config = directory / "alias/g2p/adamw/train/output/returnn.config"

    def train(module: str, **environment: str) -> float:
        folder = directory / f"run-{module}"
        folder.mkdir()
        command = (sys.executable, "-P", "-m", module, config, "++model", folder / "epoch")
        return measure(
            folder, *command, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", typed="", status=0, **environment
        ).seconds

    yield Comparison(
        f"The example's AdamW training on {_WORDS:,} words, start-up included",
        train("returnn_runtime"),
        train("returnn", **REAL_RETURNN),
    )
