"""All that is known of one job."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from typing import Any

from merope.insight.attempts import Run, runs_of
from merope.insight.curves import Curves, curves_of
from merope.insight.history import History, Known
from merope.insight.logs import log_sizes
from merope.insight.plan import Plan
from merope.insight.trees import is_row, leaves, text
from merope.manager.observer import Problem
from merope.paths import Variable, in_order
from merope.workdir.layout import JobDirectory
from merope.workdir.preparation import noted_inputs
from merope.workdir.tickets import underway_as

_LONGEST_VALUE = 200  # bytes of a file that is shown in place
_MOST_OUTPUTS = 500


@dataclass(frozen=True)
class Input:
    path: str
    job: str | None = None  # the id of its maker
    job_name: str | None = None


@dataclass(frozen=True)
class Output:
    name: str
    size: int | None  # None while it is not there
    value: str | None = None  # of a variable


@dataclass(frozen=True, kw_only=True)
class Dossier:
    name: str
    id: str
    directory: str
    aliases: list[str]
    state: str
    is_in_graph: bool
    problem: Problem | None
    parameters: dict[str, str]  # those in the hash, by key path
    unhashed: dict[str, str]
    inputs: list[Input]
    outputs: list[Output]
    config_files: list[str]  # among the outputs
    curves: Curves
    provenance: dict[str, Any]
    attempts: list[Run]
    logs: dict[str, int]


def dossier_of(known: Known, history: History, plan: Plan) -> Dossier:
    entry = plan.entries.get(known.job) if known.job else None
    logs, outputs = log_sizes(known.directory), _outputs(known)
    attempts = runs_of(known.directory, list(logs))
    hashed = known.printed if known.hashed is None else known.hashed
    return Dossier(
        name=known.name,
        id=known.directory.name,
        directory=known.directory.path,
        aliases=known.aliases,
        state=entry.standing if entry else _state_on_disk(known.directory),
        is_in_graph=entry is not None,
        problem=entry.problem if entry else None,
        parameters={"".join(place): text(leaf, history.name_of) for place, leaf in leaves(hashed, is_row)},
        unhashed={name: text(value) for name, value in known.printed.items() if name not in hashed},
        inputs=_inputs(known, history),
        outputs=outputs,
        config_files=[each.name for each in outputs if each.name.endswith(".config") and each.size is not None],
        curves=curves_of(known.job) if known.job else {},
        provenance=_provenance(known) | {"software": attempts[-1].software if attempts else {}},
        attempts=attempts,
        logs=logs,
    )


def _state_on_disk(job: JobDirectory) -> str:
    tasks = job.started_tasks()
    if job.is_finished():
        return "finished"
    if any(task.has_failed() for task in tasks):
        return "failed"
    return "running" if any(map(underway_as, tasks)) else "stopped" if tasks else "not started"


def _inputs(known: Known, history: History) -> list[Input]:
    if known.job is None:
        return [Input(path) for path in noted_inputs(known.directory) or (known.record or {}).get("inputs", ())]
    return [
        Input(path.path, id := path.creator.job_id(), history.name_of(id)) if path.creator else Input(path.get_path())
        for path in in_order(known.job._sis_inputs)
    ]


def _outputs(known: Known) -> list[Output]:
    """The files that are there, and then the declared ones that are not."""
    root = known.directory / "output"
    found: dict[str, Output] = {}
    declared = known.job._sis_outputs if known.job else {}
    for folder, folders, names in os.walk(root):
        folders.sort()
        for path in (os.path.join(folder, name) for name in sorted(names)[: _MOST_OUTPUTS - len(found)]):
            with contextlib.suppress(OSError):
                name, size, value = os.path.relpath(path, root), os.path.getsize(path), None
                variable = declared.get(name)
                if isinstance(variable, Variable) and not variable.pickle and size <= _LONGEST_VALUE:
                    with open(path, encoding="utf-8", errors="replace") as file:
                        value = file.read().strip()
                found[name] = Output(name, size, value)
        if len(found) >= _MOST_OUTPUTS:
            break
    absent = [name for name in declared if not os.path.exists(os.path.join(root, name))]
    return [*found.values(), *(Output(name, None) for name in absent[:_MOST_OUTPUTS])]


def _provenance(known: Known) -> dict[str, Any]:
    facts = {
        key: value for key, value in (known.record or {}).items() if key in ("class", "configs", "made_at", "source")
    }
    if known.job and (origin := vars(known.job).get("_sis_origin")):
        calls = [{"file": line.file, "line": line.number, "function": line.function} for line in origin.site.calls]
        facts |= {"class": f"{type(known.job).__module__}:{type(known.job).__qualname__}", "made_at": calls}
    return facts
