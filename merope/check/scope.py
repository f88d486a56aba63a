"""Which jobs there are to check, and what can be said of them without trying."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from merope.check.result import Result, Verdict
from merope.dependencies import creators, walk
from merope.errors import user_traceback
from merope.job import Job, label
from merope.manager.problems import never_arrives
from merope.paths import AbstractPath, in_order
from merope.targets import Callback
from merope.workspace import Workspace


@dataclass
class Scope:
    to_try: list[Job] = field(default_factory=list)
    doomed: dict[Job, Result] = field(default_factory=dict)
    without_hook: Counter[str] = field(default_factory=Counter)  # by class name
    open_ends: list[str] = field(default_factory=list)  # where the graph may grow


def find_scope(workspace: Workspace) -> Scope:
    """The unfinished jobs that the targets need, never looking behind a finished one."""
    scope, unfinished = Scope(), []
    roots = (job for target in workspace.targets for job in creators(target.needs()))  # lazy: update() may add targets
    for job in walk(roots, {}, enter=lambda job: not job._sis_finished()):
        if not job._sis_finished():
            unfinished.append(job)
            _let_grow(job, scope)
    folders = tuple(job._sis_path(abspath=True) + os.sep for job in unfinished)
    must_exist = workspace.settings.TASK_INPUTS_MUST_BE_AVAILABLE
    for job in sorted(unfinished, key=label):
        lost = [path for path in in_order(job._sis_inputs) if _is_lost(path, folders, must_exist)]
        if lost:
            problems = (never_arrives(path, [job], None) for path in lost)
            scope.doomed[job] = Result(Verdict.FAILED, "\n".join(f"{each.cause} {each.advice}" for each in problems))
        elif job in scope.doomed:
            continue
        elif type(job).preflight is Job.preflight:
            scope.without_hook[type(job).__name__] += 1
        else:
            scope.to_try.append(job)
    scope.open_ends += _waiting_code(workspace)
    return scope


def _let_grow(job: Job, scope: Scope) -> None:
    try:
        if job._sis_update_possible() and not job._sis_runnable():
            scope.open_ends.append(f"{label(job)} may add jobs in update(), once its inputs are there.")
    except Exception as error:
        scope.doomed[job] = Result(Verdict.FAILED, user_traceback(error))


def _is_lost(path: AbstractPath, unfinished_folders: tuple[str, ...], must_exist: bool) -> bool:
    """Whether it is missing, and no job is going to write it."""
    if path._available is not None:
        return False  # it has its own idea of when it is there
    if path.creator is not None and not (must_exist and path.creator._sis_finished()):
        return False
    return not os.path.exists(name := path.get_path()) and not name.startswith(unfinished_folders)


def _waiting_code(workspace: Workspace) -> Iterator[str]:
    for name in workspace.async_configs.unfinished if workspace.async_configs else ():
        yield f"The async config {name} is waiting, and may add jobs when it goes on."
    for name in dict.fromkeys(target.name for target in workspace.targets if isinstance(target, Callback)):
        if name != "async_run":
            yield f"The callback {name} was not called, and may add jobs."
