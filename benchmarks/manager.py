"""What a manager spends on running jobs that do nothing, and on finding that nothing has to run."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks import setups
from benchmarks.measure import Comparison, best_of_three


def chain(directory: Path) -> Iterator[Comparison]:
    yield _run("A chain of 10 trivial jobs", directory, count=1, length=10)


def independent(directory: Path) -> Iterator[Comparison]:
    yield _run("100 independent trivial jobs", directory, count=100, length=1)


def restart(directory: Path) -> Iterator[Comparison]:
    yield _restart("Restart on 10,000 finished jobs in chains of 10", directory / "chains", count=1000, length=10)
    yield _restart("The same, each with an alias and an output", directory / "single", count=10_000, length=1)


def _restart(work: str, directory: Path, *, count: int, length: int) -> Comparison:
    setup = setups.chains(directory, count, length)
    setups.mark_finished(setup)
    setups.merope(setup, "run")
    before = _links(setup)
    setups.merope(setup, "run")
    if len(before) != 2 * count or _links(setup) != before:
        raise RuntimeError("A link is missing, or was written again.")
    # Sisyphus asks whether to update the links.
    ours, theirs = best_of_three(lambda: setups.merope(setup, "run"), lambda: setups.sisyphus(setup, "m", typed="u\n"))
    return Comparison(work, ours.seconds, theirs.seconds if theirs else None)


def _run(work: str, directory: Path, *, count: int, length: int) -> Comparison:
    our_setup, their_setup = (setups.chains(directory / name, count, length) for name in ("merope", "sisyphus"))
    ours, theirs = setups.merope(our_setup, "run"), setups.sisyphus(their_setup, "m", "-r")
    if theirs and len(os.listdir(their_setup / "output/chains")) != count:  # it exits with 0 whatever happened
        raise RuntimeError("Sisyphus did not finish the graph.")
    return Comparison(work, ours.seconds, theirs.seconds if theirs else None)


def _links(setup: Path) -> dict[Path, tuple[int, int]]:
    statuses = {link: link.lstat() for folder in ("alias", "output") for link in (setup / folder / "chains").iterdir()}
    return {link: (status.st_ino, status.st_mtime_ns) for link, status in statuses.items()}
