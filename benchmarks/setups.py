"""Setups of jobs that do nothing, and the two managers to run on them."""

import os
import sys
from pathlib import Path

from benchmarks.measure import MEROPE, Cost, measure

_CONFIG = """
from sisyphus import Job, tk

class Touch(Job):
    def __init__(self, after, options):
        self.after = after
        self.options = options
        self.out = self.output_path("out")

    def run(self):
        open(self.out, "w").close()

def py():
    for number in range({chains}):
        link = {start}
        for step in range({length}):
            link = Touch(link, {{"step": step, "scales": [0.5, 1.0], "name": "small"}}).out
        link.creator.add_alias(f"chains/{{number}}")
        tk.register_output(f"chains/{{number}}", link)
"""

# With its default waits Sisyphus takes a minute for each job in a chain, which would say nothing about its code.
_WITHOUT_WAITS = {
    "SIS_WAIT_PERIOD_BETWEEN_CHECKS": "1",
    "SIS_WAIT_PERIOD_CACHE": "0",
    "SIS_WAIT_PERIOD_JOB_CLEANUP": "0",
    "SIS_WAIT_PERIOD_MTIME_OF_INPUTS": "0",
    "SIS_SKIP_IS_FINISHED_TIMEOUT": "True",
    "SIS_USE_VERBOSE_TRACEBACK": "False",
}

_PRETEND_TO_RUN = """
import pathlib
for job in tk.sis_graph.jobs():
    output = pathlib.Path(job.out)
    output.parent.mkdir(parents=True)
    output.touch()
    (output.parents[1] / "finished").touch()
"""

SISYPHUS = os.environ.get("SISYPHUS_CHECKOUT")
ORIGINALS_PACKAGES = str(Path(sys.prefix, "originals"))


def chains(directory: Path, count: int, length: int, start: str = "number") -> Path:
    """Each chain has an alias and an output."""
    (directory / "work").mkdir(parents=True)
    (directory / "config.py").write_text(_CONFIG.format(chains=count, length=length, start=start))
    (directory / "settings.py").touch()
    return directory


def mark_finished(setup: Path) -> None:
    merope(setup, "console", "--script", "-c", _PRETEND_TO_RUN)


def merope(setup: Path, *arguments: str, **environment: str) -> Cost:
    return measure(setup, MEROPE, *arguments, typed="", status=0, **environment)


def sisyphus(setup: Path, *arguments: str, typed: str = "", **environment: str) -> Cost | None:
    if SISYPHUS is None:
        return None
    command = (sys.executable, os.path.join(SISYPHUS, "sis"), *arguments)
    return measure(setup, *command, typed=typed, status=0, **_WITHOUT_WAITS, **environment)
