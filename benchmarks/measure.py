"""Time and memory of whole commands."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from returnn_runtime.upstream import COMPAT_ROOT

MEROPE = Path(sys.executable).with_name("merope")
BUNDLED_RETURNN = {"PYTHONPATH": COMPAT_ROOT, "PYTHONSAFEPATH": "1"}
REAL_RETURNN = {"PYTHONPATH": str(Path(sys.prefix, "peers")), "PYTHONSAFEPATH": "1"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # of the largest process
    output: str


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: float
    theirs: float | None  # None where the original is not at hand
    unit: str = "s"
    limit: float | None = None  # what the bare minimum of work achieves

    def row(self) -> str:
        theirs, ratio = "not run", ""
        if self.theirs:
            gain = self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours
            theirs, ratio = self._shown(self.theirs), f"{gain:.1f}x"
        limit = "" if self.limit is None else self._shown(self.limit)
        return f"| {self.work} | {self._shown(self.ours)} | {theirs} | {ratio} | {limit} |"

    def _shown(self, amount: float) -> str:
        return f"{amount:,.{0 if amount >= 100 else 1 if amount >= 10 else 2}f} {self.unit}"


def measure(directory: Path, *command: str | Path, typed: str = "", status: int = 0, **environment: str) -> Cost:
    """The command has to end with this status."""
    with tempfile.TemporaryFile("w+") as answers, tempfile.TemporaryFile("w+") as output_file:
        answers.write(typed)
        answers.seek(0)
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, env=os.environ | environment, stdin=answers, stdout=output_file, stderr=output_file
        )
        _, ending, usage = os.wait4(process.pid, 0)
        took, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ending)
        output_file.seek(0)
        output = output_file.read()
    if process.returncode != status:
        raise RuntimeError(f"{command} failed:\n{output[-4000:]}")
    return Cost(took, usage.ru_maxrss / 1024, output)


def printed(cost: Cost, name: str) -> float:
    """The number on the command's line `name: ...`."""
    return float(re.findall(rf"^{name}: (.*)", cost.output, re.MULTILINE)[0])


def best_of_three(ours: Callable[[], Cost], theirs: Callable[[], Cost | None]) -> tuple[Cost, Cost | None]:
    """They take turns, so that a slow spell of the machine hits both."""
    our_costs, their_costs = zip(*((ours(), theirs()) for _ in range(3)), strict=True)
    by_time = attrgetter("seconds")
    return min(our_costs, key=by_time), min(filter(None, their_costs), key=by_time, default=None)
