"""Building graphs and walking them."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import setups
from benchmarks.measure import MEROPE, Comparison, best_of_three, measure, printed

_WALK = "print('jobs:', sum(map(len, tk.sis_graph.get_jobs_by_status(skip_finished=True).values())))"

_BUILD_GMM = """
import time
from i6_experiments.common.baselines.librispeech.ls100.gmm import baseline_config

def py():
    start = time.perf_counter()
    baseline_config.run_librispeech_100_common_baseline()
    print("seconds:", time.perf_counter() - start)
"""


def large(directory: Path) -> Iterator[Comparison]:
    setup = setups.chains(directory, count=5000, length=10)
    arguments = ("console", "--script", "-c", _WALK)
    ours, theirs = best_of_three(lambda: setups.merope(setup, *arguments), lambda: setups.sisyphus(setup, *arguments))
    if any(printed(cost, "jobs") != 50_000 for cost in (ours, theirs) if cost):
        raise RuntimeError("The walk did not reach every job.")
    yield Comparison("Build and walk a graph of 50,000 small jobs", ours.seconds, theirs.seconds if theirs else None)
    yield Comparison("Its peak memory", ours.megabytes, theirs.megabytes if theirs else None, "MB")


def gmm(directory: Path) -> Iterator[Comparison]:
    """Needs checkouts of i6_core and i6_experiments."""
    (directory / "recipe").mkdir()
    for name in ("i6_core", "i6_experiments"):
        if not (checkout := os.environ.get(f"{name.upper()}_CHECKOUT")):
            return
        (directory / "recipe" / name).symlink_to(Path(checkout).resolve())
    (directory / "settings.py").write_text('RETURNN_PYTHON_EXE = RETURNN_ROOT = ""\nMAIL_ADDRESS = None\n')
    (directory / "config.py").write_text(_BUILD_GMM)
    ours, theirs = best_of_three(
        lambda: setups.merope(directory, "console", "--script", PYTHONPATH=setups.ORIGINALS_PACKAGES),
        lambda: setups.sisyphus(directory, "console", "--script", PYTHONPATH=setups.ORIGINALS_PACKAGES),
    )
    work = "Build the LibriSpeech-100 GMM graph, without its imports"
    yield Comparison(work, printed(ours, "seconds"), printed(theirs, "seconds") if theirs else None)


def scaling(directory: Path) -> Iterator[Comparison]:
    """Merope alone: a run that links and plans the whole graph, and then finds its one input missing."""
    for count, length in ((5000, 10), (50_000, 10), (1, 10_000), (1, 100_000)):
        setup = setups.chains(directory / f"{count}x{length}", count, length, start="[number, tk.Path('missing')]")
        cost = measure(setup, MEROPE, "run", status=1, SIS_WAIT_PERIOD_JOB_FS_SYNC="0")
        if f"{count * length} did not" not in cost.output:
            raise RuntimeError(f"The run did not reach every job:\n{cost.output}")
        shape = f"{count * length:,} jobs" if count > 1 else f"a chain {length:,} deep"
        yield Comparison(f"Build, link and plan {shape}", cost.seconds, None)
        yield Comparison("Its peak memory", cost.megabytes, None, "MB")
