"""The side of a job that the manager uses: its id, its directory and its state. Recipes use these names too."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from traceback import StackSummary
from typing import TYPE_CHECKING, Any, Self, cast

from merope.environment import EnvironmentModifier
from merope.identity import checked_hash
from merope.origins import Origin
from merope.paths import AbstractPath, Path
from merope.task import Task
from merope.workdir.archive import can_be_archived, clean_up
from merope.workdir.layout import JobDirectory
from merope.workdir.preparation import set_up
from merope.workspace import current

if TYPE_CHECKING:
    from merope.job import Job

# These mean something only in the process that made the job.
_NOT_PICKLED = ("_sis_origin", "_sis_default_environment", "_sis_worker_wrapper", "_sis_task_cache", "_sis_stacktrace")


class JobBase:
    """Names here begin with `_sis_`, which keeps them clear of a job's own and out of the search for inputs.

    A graph may have a million jobs, so what most leave at its default is stored on the class.
    """

    _sis_id_cache: str
    _sis_origin: Origin
    _sis_kwargs: dict[str, Any]
    _sis_inputs: set[AbstractPath]
    _sis_outputs: dict[str, AbstractPath]
    _sis_alias_prefixes: set[str]
    _sis_default_environment: EnvironmentModifier
    _sis_worker_wrapper: Callable[[Any, str, list[str]], list[str]]
    _sis_tags: set[str] | frozenset[str] = frozenset()
    _sis_aliases: set[str] | None = None
    _sis_output_dirs: tuple[Path, ...] = ()
    _sis_task_rqmt_overwrite: Mapping[str, tuple[dict[str, Any], bool]] = {}
    _sis_task_cache: list[Task] | None = None
    _sis_vis_name: str | None = None
    _sis_keep_value: int | None = None
    _sis_hold_job = False
    _sis_is_finished = False

    @functools.cached_property
    def _sis_environment(self) -> EnvironmentModifier:
        return self._sis_default_environment.copy()

    @functools.cached_property
    def _sis_stacktrace(self) -> list[StackSummary]:
        """One for each call that gave this job, if `JOB_ADD_STACKTRACE_WITH_DEPTH` is set."""
        return []

    # Identity

    def _sis_id(self) -> str:
        return self._sis_id_cache

    def _sis_hash(self) -> bytes:
        return self._sis_id_cache.encode()

    @classmethod
    def _sis_hash_static(cls, parsed_args: dict[str, Any]) -> str:
        return checked_hash(cast("type[Job]", cls), parsed_args)

    # The directory

    def _sis_directory(self) -> JobDirectory:
        settings = current().settings
        return JobDirectory(settings.absolute(settings.WORK_DIR), self._sis_directory_name())

    def _sis_directory_name(self) -> str:
        if self._sis_tags and current().settings.JOB_USE_TAGS_IN_PATH:
            return self._sis_id_cache + "".join(f".{tag}" for tag in sorted(self._sis_tags))[:80]
        return self._sis_id_cache

    def _sis_path(self, path_type: str | None = None, task_id: int | None = None, abspath: bool = False) -> str:
        settings = current().settings
        path = os.path.join(settings.WORK_DIR, self._sis_directory_name(), *([path_type] if path_type else ()))
        if task_id is not None:
            path = f"{path}.{task_id}"
        return settings.absolute(path) if abspath else path

    def _sis_setup(self) -> bool:
        return os.path.isdir(self._sis_directory().path)

    def _sis_setup_directory(self, force: bool = False) -> None:
        set_up(cast("Job", self))

    def _sis_cleanable(self) -> bool:
        return can_be_archived(self._sis_directory())

    def _sis_cleanup(self) -> None:
        clean_up(self._sis_directory(), current().settings)

    # State

    def _sis_finished(self) -> bool:
        if not self._sis_is_finished and self._sis_directory().is_finished():
            self._sis_is_finished = True
        return self._sis_is_finished

    def _sis_is_set_to_hold(self) -> bool:
        return self._sis_hold_job or self._sis_directory().is_held()

    def _sis_all_path_available(self) -> bool:
        return all(path.available() for path in self._sis_inputs)

    def update(self) -> None:
        """To override. Called once all inputs are available, and again each time it has added some with `add_input`."""

    def _sis_update_possible(self) -> bool:
        return getattr(self.update, "__func__", None) is not JobBase.update

    def _sis_update_inputs(self) -> bool:
        """Call `update()`, and say whether the job has other inputs now."""
        known = set(self._sis_inputs)
        origin: Origin | None = vars(self).get("_sis_origin")
        with origin.excusing_changes(vars(self)) if origin else contextlib.nullcontext():
            self.update()
        return self._sis_inputs != known

    def _sis_runnable(self) -> bool:
        """Whether all inputs are available, those that `update()` goes on to add included."""
        while self._sis_all_path_available():
            if not (self._sis_update_possible() and self._sis_update_inputs()):
                return True
        return False

    def _sis_tasks(self) -> list[Task]:
        if self._sis_task_cache is None:
            self._sis_task_cache = list(_checked_tasks(cast("Job", self)))
        return self._sis_task_cache

    def _sis_next_task(self) -> Task | None:
        return next((task for task in self._sis_tasks() if not task.finished()), None)

    # A job is its id

    if not TYPE_CHECKING:

        def __new__(cls, job_id):
            # Unpickling comes through here, and may put the job in a set before it has its other attributes.
            job = super().__new__(cls)
            job._sis_id_cache = job_id
            return job

    def __getnewargs__(self) -> tuple[str]:
        return (self._sis_id_cache,)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        if "_sis_environment" not in state:
            state["_sis_environment"] = self._sis_default_environment.copy()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sis_worker_wrapper=current().settings.worker_wrapper)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JobBase) and self._sis_id_cache == other._sis_id_cache

    def __hash__(self) -> int:
        return self._sis_id_cache.__hash__()

    def __lt__(self, other: JobBase) -> bool:
        return self._sis_id_cache < other._sis_id_cache


def _checked_tasks(job: Job) -> Iterator[Task]:
    kind = type(job).__name__
    names: set[str] = set()
    for task in job.tasks():
        if task.name() in names:
            # They would share one marker, so the second would count as done without having run.
            raise ValueError(f"{kind}.tasks() has two tasks {task.name()!r}. Give the second a method of its own.")
        names.add(task.name())
        task.set_job(job)
        if task.name() in job._sis_task_rqmt_overwrite:
            rqmt, replaces = job._sis_task_rqmt_overwrite[task.name()]
            task._rqmt = dict(rqmt) if replaces else task._rqmt | rqmt
        yield task
    if not names:
        raise ValueError(f"{kind}.tasks() gives no task. Yield at least one, such as Task('run').")
