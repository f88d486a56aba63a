"""What a run prints before it begins and when it ends."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Collection, Iterator, Mapping

from merope import files
from merope.job import Job, label
from merope.manager.observer import Outcome, Problem, Progress
from merope.manager.states import State
from merope.paths import AbstractPath, Variable
from merope.views.text import clock, counted, printable

# Beyond these sizes a listing is no summary any more.
_MOST_OUTPUTS = 20
_MOST_PROBLEMS = 10
_MOST_REPORT_LINES = 40


def success(outcome: Outcome, seconds: float) -> str:
    if outcome.jobs_done:
        sections = [f"Ran {counted(outcome.jobs_done, 'job')} in {clock(seconds)}."]
    else:
        sections = ["No job had to run."]
    if len(outcome.outputs) > _MOST_OUTPUTS:
        sections.append(f"All {len(outcome.outputs)} outputs are there.")
    elif outcome.outputs:
        width = max(map(len, outcome.outputs))
        rows = (f"{name:<{width}}  {_value(path)}".rstrip() for name, path in sorted(outcome.outputs.items()))
        sections.append("\n".join(rows))
    if sum(text.count("\n") + 2 for text in outcome.reports.values()) <= _MOST_REPORT_LINES:
        sections += (f"{name}\n{textwrap.indent(text.rstrip(), '  ')}" for name, text in outcome.reports.items())
    return printable("\n\n".join(sections))


def failure(outcome: Outcome, log_lines: int = 0) -> str:
    """The first problem comes with that many lines from the end of its log."""
    sections = ["\n".join(problem_lines(problem)) for problem in outcome.problems[:_MOST_PROBLEMS]]
    if log_lines and (log := outcome.problems[0].log) and (tail := files.tail(log, log_lines)):
        sections[0] += "\n\n" + textwrap.indent(tail, "  | ", lambda line: True)
    if len(outcome.problems) > _MOST_PROBLEMS:
        sections.append(f"... and {len(outcome.problems) - _MOST_PROBLEMS} more.")
    sections.append(
        f"Stopped with {counted(len(outcome.problems), 'problem')}: "
        f"{counted(outcome.jobs_done, 'job')} finished, {outcome.jobs_left} did not."
    )
    return printable("\n\n".join(sections))


def overview(found: Mapping[State, Collection[Job | str]], *, verbose: bool) -> str:
    """A line for each job that needs attention or is next, then the counts."""
    listed = [state for state in State if verbose or state not in (State.WAITING, State.INPUT_PATH)]
    names = {
        state: sorted(item if isinstance(item, str) else label(item) for item in found.get(state, ()))
        for state in listed
    }
    lines = [f"{state}: {name}" for state in listed for name in names[state]]
    counts = [f"{state}({len(found[state])})" for state in State if found.get(state) and state is not State.INPUT_PATH]
    return printable("\n".join([*lines, " ".join(counts) or "All jobs are finished."]))


def interruption(progress: Progress) -> str:
    records = (worker.attempt.live_record() for worker in progress.workers if not worker.place)
    groups = " ".join(f"-{record.pid}" for record in records if record and record.is_on_this_host)
    if not progress.workers:
        return "Interrupted."
    text = f"Interrupted. The {counted(len(progress.workers), 'running task')} will go on; `merope run` picks up again."
    if any(worker.place for worker in progress.workers):
        text += "\nTo end a job on the cluster: merope cancel JOB"
    return f"{text}\nTo end them too: kill -TERM {groups}" if groups else text


def problem_lines(problem: Problem, heading: str = "FAILED") -> Iterator[str]:
    yield f"{heading}  {problem.subject}"
    for text in filter(None, (problem.cause, problem.log and f"Log: {problem.log}", problem.advice)):
        yield textwrap.indent(text, "  ")


def _value(path: AbstractPath) -> str:
    if isinstance(path, Variable) and not path.pickle:
        with contextlib.suppress(ValueError):
            return textwrap.shorten(str(path.get()), 60, placeholder=" ...")
    return ""
