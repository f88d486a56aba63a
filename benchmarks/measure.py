"""Timing whole commands."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

MEROPE = Path(sys.executable).with_name("merope")


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: float
    theirs: float | None  # None where the original is not at hand

    def row(self) -> str:
        theirs, ratio = (f"{self.theirs:.1f} s", f"{self.theirs / self.ours:.1f}x") if self.theirs else ("not run", "")
        return f"| {self.work} | {self.ours:.1f} s | {theirs} | {ratio} |"


def seconds(directory: Path, *command: str | Path, **environment: str) -> float:
    """The wall time of a command, which has to succeed."""
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=directory, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start
