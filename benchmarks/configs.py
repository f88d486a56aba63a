"""Hashing and writing a config that lists many files."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import setups
from benchmarks.measure import Comparison, printed

_CONFIG = """
import time
from sisyphus import tk

def py(package, count):
    module = __import__(package, fromlist=["config"])
    files = [(tk.Path(f"/features/{number}.hdf"), tk.Path(f"/targets/{number}.hdf")) for number in range(count // 2)]
    start = time.perf_counter()
    config = module.ReturnnConfig({"train": {"files": files}}, black_formatting=False)
    job = module.WriteReturnnConfigJob(config)
    print("made:", time.perf_counter() - start)
    start = time.perf_counter()
    job.returnn_config.write("returnn.config")
    print("written:", time.perf_counter() - start)
    assert len(job._sis_inputs) == open("returnn.config").read().count(".hdf") == count
"""


def many_files(directory: Path) -> Iterator[Comparison]:
    """The original needs checkouts of Sisyphus and i6_core."""
    (directory / "recipe").mkdir()
    (directory / "settings.py").touch()
    (directory / "config.py").write_text(_CONFIG)
    if checkout := os.environ.get("I6_CORE_CHECKOUT"):
        (directory / "recipe/i6_core").symlink_to(Path(checkout).resolve())
    for count in (10_000, 100_000, 400_000):
        ours = setups.merope(directory, "console", "--script", f"config.py('jobs.returnn', {count})")
        original = ("console", "--script", f"config.py('i6_core.returnn', {count})")
        theirs = setups.sisyphus(directory, *original, PYTHONPATH=setups.ORIGINALS_PACKAGES) if checkout else None
        for step, work in (("made", f"Make a job of a config with {count:,} files"), ("written", "Write that config")):
            yield Comparison(work, printed(ours, step), printed(theirs, step) if theirs else None)
