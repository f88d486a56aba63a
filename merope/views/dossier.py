"""`merope show` as text."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from merope.insight.attempts import Run
from merope.insight.dossier import Dossier, Output
from merope.views.text import brief, clock, columns, counted, printable, size_text

_MOST_LINES = 60


def dossier_text(job: Dossier) -> str:
    state = job.state if job.is_in_graph else f"{job.state}, not in the graph"
    problem = job.problem and "\n".join(filter(None, (job.problem.subject, job.problem.cause, job.problem.advice)))
    latest = ((key, f"{curve[max(curve)]:.4g}", f"epoch {max(curve)}") for key, curve in job.curves.items())
    sections = {
        f"{job.name}  ({state})": [job.directory, *(f"alias {alias}" for alias in job.aliases if alias != job.name)],
        "Problem": problem.splitlines() if problem else [],
        "Parameters": [f"{place} = {brief(value)}" for place, value in job.parameters.items()],
        "Outside the hash": [f"{name} = {brief(value)}" for name, value in job.unhashed.items()],
        "Inputs": columns((each.job_name or "", each.path) for each in job.inputs),
        "Outputs": columns((each.name, _content(each)) for each in job.outputs),
        "Config": [os.path.join(job.directory, "output", name) for name in job.config_files],
        "Scores": columns(latest),
        "Provenance": columns(provenance_rows(job)),
        "Attempts": list(_attempt_lines(job.attempts)),
    }
    return printable("\n\n".join(_section(title, lines) for title, lines in sections.items() if lines))


def provenance_rows(job: Dossier) -> Iterator[tuple[str, str]]:
    facts, software = job.provenance, job.provenance["software"]
    if "class" in facts:
        yield "class", facts["class"]
    for call in facts.get("made_at", ())[:4]:
        yield "made at", f"{call['file']}:{call['line']} in {call['function']}"
    yield from (("config", config) for config in facts.get("configs", ()))
    for folder, git in software.get("git", {}).items():
        yield "git", f"{folder} at {str(git['commit'])[:12]}{', with changes' if git['dirty'] else ''}"
    if "python" in software:
        packages = counted(len(software.get("packages", ())), "package")
        yield "software", f"Python {software['python']} with {packages}, whose versions `merope show --json` lists"


def _section(title: str, lines: list[str]) -> str:
    rest = [f"... and {len(lines) - _MOST_LINES} more; --json has them all."] if lines[_MOST_LINES:] else []
    return "\n  ".join([title, *lines[:_MOST_LINES], *rest])


def _content(output: Output) -> str:
    return "not there" if output.size is None else brief(output.value or size_text(output.size))


def _attempt_lines(runs: list[Run]) -> Iterator[str]:
    rows = [
        (
            run.task,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started)) if run.started else "",
            " on ".join(filter(None, (run.allocation, run.host))),
            "" if run.seconds is None else clock(run.seconds),
            size_text(run.peak_memory_gb * 2**30) if run.peak_memory_gb else "",
            run.ending,
        )
        for run in runs
    ]
    for run, row in zip(runs, columns(rows), strict=True):
        yield row
        yield from (f"  restarted: {brief(cause, 160)}" for cause in run.restarts)
        if run.cause:
            yield f"  cause: {brief(run.cause, 160)}"
