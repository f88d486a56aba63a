"""What a manager spends on jobs that do nothing. Sisyphus runs if SISYPHUS_CHECKOUT names it."""

import os
import sys
from pathlib import Path

from benchmarks.measure import MEROPE, Comparison, seconds

_CONFIG = """
from sisyphus import Job, tk

class Touch(Job):
    def __init__(self, after):
        self.out = self.output_path("out")

    def run(self):
        open(self.out, "w").close()

for number in range({chains}):
    link = number
    for _ in range({length}):
        link = Touch(link).out
    tk.register_output(str(number), link)
"""

# With its default waits Sisyphus takes a minute for each job in a chain, which would say nothing about its code.
_SETTINGS = """
WAIT_PERIOD_BETWEEN_CHECKS = 1
WAIT_PERIOD_CACHE = WAIT_PERIOD_JOB_CLEANUP = WAIT_PERIOD_MTIME_OF_INPUTS = 0
SKIP_IS_FINISHED_TIMEOUT = True
USE_VERBOSE_TRACEBACK = False
"""


def chain(directory: Path) -> Comparison:
    return _compare("A chain of 10 trivial jobs", directory, chains=1, length=10)


def independent(directory: Path) -> Comparison:
    return _compare("100 independent trivial jobs", directory, chains=100, length=1)


def _compare(work: str, directory: Path, *, chains: int, length: int) -> Comparison:
    def run(name: str, settings: str, *command: str | Path) -> float:
        setup = directory / name
        (setup / "work").mkdir(parents=True)
        (setup / "config.py").write_text(_CONFIG.format(chains=chains, length=length))
        (setup / "settings.py").write_text(settings)
        took = seconds(setup, *command)
        if len(os.listdir(setup / "output")) != chains:  # Sisyphus exits with 0 whatever happened
            raise RuntimeError(f"{name} did not finish the graph.")
        return took

    ours = run("merope", "", MEROPE, "run")
    if checkout := os.environ.get("SISYPHUS_CHECKOUT"):
        return Comparison(work, ours, run("sisyphus", _SETTINGS, sys.executable, Path(checkout, "sis"), "m", "-r"))
    return Comparison(work, ours, None)
