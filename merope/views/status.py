"""`merope status` and `merope run --dry-run` as text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from merope.insight.activity import Activity
from merope.insight.drift import Drift
from merope.insight.forecast import Forecast, Start
from merope.insight.plan import Standing
from merope.insight.status import Status, Trouble
from merope.views.explanation import change_text
from merope.views.summary import problem_lines
from merope.views.text import clock, columns, counted, listed, printable, without_modules

_MOST_ROWS = 40
_MOST_PROBLEMS = 10
_GROWTH = "The graph depends on results, so a run may add jobs."


def status_text(status: Status) -> str:
    counts = ", ".join(f"{count} {standing}" for standing, count in status.counts.items())
    sections = [f"{counted(sum(status.counts.values()), 'job')}: {counts or 'none'}"]
    for title, activities in (("RUNNING", status.running), ("QUEUED", status.queued)):
        if activities:
            rows = columns(map(_activity_row, activities[:_MOST_ROWS]), "  ")
            sections.append("\n".join([title, *rows, *_rest(len(activities) - _MOST_ROWS)]))
    sections += ["\n".join(_trouble_lines(trouble)) for trouble in status.problems[:_MOST_PROBLEMS]]
    sections += _rest(len(status.problems) - _MOST_PROBLEMS)
    sections += [drift_text(status.drift)] if status.drift else []
    if Standing.READY in status.counts and not (status.running or status.queued):
        sections.append(f"Nothing is running. To go on: merope run {shlex.join(status.configs)}")
    return printable("\n\n".join([*sections, *([_GROWTH] if status.may_grow else [])]))


def drift_text(drifts: list[Drift]) -> str:
    lines = ["Code has changed since finished jobs ran it. Their ids are the same, so they do not run again:"]
    for drift in drifts[:_MOST_PROBLEMS]:
        lines.append(f"  {drift.code.partition(':')[2]} in {drift.file}, behind {listed(drift.jobs, 3)}")
    lines += _rest(len(drifts) - _MOST_PROBLEMS)
    lines.append("To run one anew: merope retry --fresh JOB. If the results would be the same: merope accept")
    return printable("\n".join(lines))


def forecast_text(forecast: Forecast) -> str:
    rows = columns(
        (without_modules(start.name), _hours(start), without_modules(_reason(start))) for start in forecast.starts
    )
    total = f"{counted(len(rows), 'job')} would run" if rows else "No job would run."
    if rows:
        cpu, gpu = round(forecast.cpu_hours, 2), round(forecast.gpu_hours, 2)
        total += f", asking for {cpu:.10g} CPU hours and {gpu:.10g} GPU hours."
    if unknown := sum(start.cpu_hours is None for start in forecast.starts):
        total += f" That is without {counted(unknown, 'job')} whose tasks cannot be listed yet."
    if forecast.stopped:
        total += f"\n{counted(len(forecast.stopped), 'job')} would not: {listed(forecast.stopped)}."
    problems = ["\n".join(problem_lines(problem, "PROBLEM")) for problem in forecast.problems[:_MOST_PROBLEMS]]
    sections = ["\n".join(rows), *problems, total, _GROWTH if forecast.may_grow else ""]
    return printable("\n\n".join(filter(None, sections)))


def _activity_row(activity: Activity) -> list[str]:
    seconds, left = activity.seconds, activity.seconds_left
    times = ["" if seconds is None else clock(seconds), "" if left is None else f"about {clock(left)} left"]
    return [activity.name, activity.task, activity.place, activity.info, *times]


def _trouble_lines(trouble: Trouble) -> Iterator[str]:
    yield from problem_lines(trouble.problem, trouble.state.upper())
    if trouble.blocked:
        yield f"  It blocks {listed(trouble.blocked)}."


def _hours(start: Start) -> str:
    if start.cpu_hours is None:
        return "?"
    return f"{start.cpu_hours:.4g} CPU h" + (f", {start.gpu_hours:.4g} GPU h" if start.gpu_hours else "")


def _reason(start: Start) -> str:
    if not start.changes:
        return start.reason
    more = f" (and {len(start.changes) - 1} more)" if start.changes[1:] else ""
    return f"{start.reason}: {change_text(start.changes[0])}{more}"


def _rest(count: int) -> list[str]:
    return [f"  ... and {count} more; --json has them all."] if count > 0 else []
