"""Which jobs there are to check, and what can be said of them without trying."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from merope.check.result import Result, Verdict
from merope.dependencies import creators, walk
from merope.errors import user_traceback
from merope.job import Job, can_be_outdated, label
from merope.manager.frontier import Waiter
from merope.manager.observer import Problem
from merope.manager.problems import never_arrives, outdated
from merope.paths import AbstractPath, in_order
from merope.targets import Callback
from merope.workspace import Workspace


@dataclass
class Scope:
    to_try: list[Job] = field(default_factory=list)
    doomed: dict[Waiter, Result] = field(default_factory=dict)  # what a run would refuse
    without_hook: Counter[str] = field(default_factory=Counter)  # by class name
    open_ends: list[str] = field(default_factory=list)  # where the graph may grow


def find_scope(workspace: Workspace) -> Scope:
    """The unfinished jobs that the targets need. Behind a finished job, only an outdated one matters, as in a run."""
    scope, unfinished = Scope(), []
    for job in walk(_roots(workspace), {}, enter=lambda job: not job._sis_finished()):
        if not job._sis_finished():
            unfinished.append(job)
            _let_grow(job, scope)
    outdated_jobs = dict(_outdated_jobs(workspace))
    scope.doomed.update(outdated_jobs.items())
    folders = tuple(job._sis_path(abspath=True) + os.sep for job in unfinished)
    must_exist = workspace.settings.TASK_INPUTS_MUST_BE_AVAILABLE
    unfinished.sort(key=label)
    waiters: list[Waiter] = [*unfinished, *workspace.targets]
    for waiter in waiters:
        needs = in_order(waiter._sis_inputs if isinstance(waiter, Job) else waiter.needs())
        # An outdated job writes what it lacks once it is continued.
        lost = [path for path in needs if path.creator not in outdated_jobs and _is_lost(path, folders, must_exist)]
        if lost:
            scope.doomed[waiter] = _refusal(never_arrives(path, [waiter], None) for path in lost)
    for job in unfinished:
        if job in scope.doomed:
            continue
        if type(job).preflight is Job.preflight:
            scope.without_hook[type(job).__name__] += 1
        else:
            scope.to_try.append(job)
    scope.open_ends += _waiting_code(workspace)
    return scope


def _roots(workspace: Workspace) -> Iterator[Job]:
    """Lazy, since `update()` may add targets."""
    return (job for target in workspace.targets for job in creators(target.needs()))


def _outdated_jobs(workspace: Workspace) -> Iterator[tuple[Job, Result]]:
    for job in filter(can_be_outdated, walk(_roots(workspace), {})):
        try:
            if job._sis_finished() and (reason := job.outdated_because()):
                yield job, _refusal([outdated(job, reason, workspace.configs)])
        except Exception as error:
            yield job, Result(Verdict.FAILED, user_traceback(error))


def _refusal(problems: Iterable[Problem]) -> Result:
    return Result(Verdict.FAILED, "\n".join(f"{problem.cause} {problem.advice}" for problem in problems))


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
