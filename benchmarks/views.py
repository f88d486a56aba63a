"""How long the inspecting commands take on 10,000 jobs, once the graph is loaded."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import setups
from benchmarks.measure import Comparison, Cost, best_of_three, printed

_PRETEND_TO_RUN = """
from merope.provenance.job_record import write_job_record
from merope.provenance.source import Sources
sources = Sources()
for job in tk.sis_graph.jobs():
    job._sis_setup_directory()
    write_job_record(job, [], sources)
    open(job.out, "w").close()
    job._sis_directory().mark_finished()
"""

# The console has loaded the graph, so the command's own loading is taken out.
_TIMED = """
import contextlib, importlib, time
from merope.cli import arguments, inspection, session
from merope.workspace import current
session.opened = lambda level: contextlib.nullcontext(current())
session.load_graph = inspection.Inspection.load_graph = lambda *_: None
parsed = arguments.parse({command!r})
start = time.perf_counter()
importlib.import_module(f"merope.cli.{{parsed.command}}").main(parsed)
print("seconds:", time.perf_counter() - start)
"""

_THEIR_STATUS = """
import time
start = time.perf_counter()
tk.sis_graph.get_jobs_by_status()
print("seconds:", time.perf_counter() - start)
"""


def answers(directory: Path) -> Iterator[Comparison]:
    setup = setups.chains(directory, count=1000, length=10)
    setups.merope(setup, "console", "--script", "-c", _PRETEND_TO_RUN)
    ours, theirs = best_of_three(
        lambda: _timed(setup, "status", "10000 finished"),
        lambda: setups.sisyphus(setup, "console", "--script", "-c", f"exec({_THEIR_STATUS!r}, globals())"),
    )
    yield Comparison("`status`, all finished", printed(ours, "seconds"), printed(theirs, "seconds") if theirs else None)
    yield _alone(setup, "all finished", "show chains/7", "Parameters")

    config = setup / "config.py"
    original = config.read_text()
    config.write_text(original.replace('"name": "small"', '"name": "small" if number or step else "large"'))
    yield _alone(setup, "one chain changed", "why chains/0", '"small" -> "large"')
    yield _alone(setup, "one chain changed", "run --dry-run", "10 jobs would run")
    yield _alone(setup, "one chain changed", "clean", "No config reaches 10 jobs")
    config.write_text(original.replace('"name": "small"', '"name": "large"'))
    yield _alone(setup, "all changed", "status", "9000 waiting")
    yield _alone(setup, "all changed", "why chains/0", '"small" -> "large"')
    yield _alone(setup, "all changed", "run --dry-run", "10000 jobs would run")


def _alone(setup: Path, situation: str, command: str, expected: str) -> Comparison:
    seconds = min(printed(_timed(setup, command, expected), "seconds") for _ in range(3))
    return Comparison(f"`{command}`, {situation}", seconds, None)


def _timed(setup: Path, command: str, expected: str) -> Cost:
    cost = setups.merope(setup, "console", "--script", "-c", _TIMED.format(command=command.split()))
    if expected not in cost.output:
        raise RuntimeError(f"`merope {command}` did not say {expected!r}:\n{cost.output[-2000:]}")
    return cost
