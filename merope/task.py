"""One step of a job: a method to call in a worker, and what it needs."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from merope.import_names import known_as
from merope.requirements import Requirements, in_standard_units
from merope.workdir.layout import TaskFiles
from merope.workspace import current

if TYPE_CHECKING:
    from merope.job import Job


@known_as("sisyphus.task")
class Task:
    """Calls the job's method `start`, in a new process.

    :param resume: if given, an interrupted task is started again. As in Sisyphus, it is `start` that is called.
    :param rqmt: `cpu`, `gpu`, `mem` (GB), `time` (hours), and what the engine understands.
    :param args: one call for each element; a list or tuple is unpacked.
    :param mini_task: too small for a cluster's queue; asks for the engine `"short"`.
    :param update_rqmt: gives the request for the next attempt from `last_rqmt` and `last_usage`.
    :param parallel: how many workers share `args`; by default one for each.
    :param tries: how often to run it before an exception counts as the job's failure.
    :param continuable: never mark it finished.
    """

    _job: Job

    def __init__(
        self,
        start: str,
        resume: str | None = None,
        rqmt: Mapping[str, Any] | None = None,
        args: Iterable[Any] | None = None,
        mini_task: bool = False,
        update_rqmt: Callable[..., Requirements] | None = None,
        parallel: int = 0,
        tries: int = 1,
        continuable: bool = False,
    ) -> None:
        if parallel < 0:
            raise ValueError(f"Task {start!r} has parallel={parallel}. Give a number of workers, or 0.")
        self._start = start
        self._resume = resume
        self._rqmt = {**(rqmt or {}), **({"engine": "short"} if mini_task else {})}
        self._args = [()] if args is None else list(args)
        self._update_rqmt = update_rqmt
        self._parallel = parallel or len(self._args)
        self.mini_task = mini_task
        self.tries = tries
        self.continuable = continuable

    def set_job(self, job: Job) -> None:
        kind = type(job).__name__
        for method in filter(None, (self._start, self._resume)):
            if not callable(getattr(job, method, None)):
                raise AttributeError(f"{kind}.tasks() names the method {method!r}, which {kind} does not have.")
        self._job = job

    def name(self) -> str:
        return self._start

    def task_name(self) -> str:
        return f"{self._job.job_id()}.{self._start}"

    def rqmt(self) -> Requirements:
        return in_standard_units(self._rqmt)

    def resumeable(self) -> bool:
        return self._resume is not None

    def task_ids(self) -> list[int]:
        return list(range(1, self._parallel + 1))

    def calls(self, task_id: int) -> list[Sequence[Any]]:
        """The arguments of each call that one worker makes: a run of `args`, with the longer runs first."""
        size, longer = divmod(len(self._args), self._parallel)
        start, end = (count * size + min(count, longer) for count in (task_id - 1, task_id))
        return [call if isinstance(call, list | tuple) else (call,) for call in self._args[start:end]]

    def get_worker_call(self, task_id: int | None = None) -> list[str]:
        """The command that runs this task, from the setup directory."""
        program = current().settings.SIS_COMMAND
        call = [*(shlex.split(program) if isinstance(program, str) else program), "worker", self.path(), self._start]
        wrapped = self._job._sis_worker_wrapper(
            self._job, self._start, call if task_id is None else [*call, str(task_id)]
        )
        return list(map(os.fspath, wrapped))

    def path(self, path_type: str | None = None, task_id: int | None = None) -> str:
        """A place in the job's directory: `path("log", 2)` is the log of task id 2."""
        is_the_jobs = path_type in (None, "work", "engine", "job.save")
        return self._job._sis_path(path_type if is_the_jobs else f"{path_type}.{self._start}", task_id)

    def files(self, task_id: int) -> TaskFiles:
        return TaskFiles(self._job._sis_directory(), self._start, task_id)

    def started(self, task_id: int | None = None) -> bool:
        return any(files.is_started() for files in self._chosen(task_id))

    def finished(self, task_id: int | None = None) -> bool:
        return all(files.is_finished() for files in self._chosen(task_id))

    def error(self, task_id: int | None = None) -> bool:
        return any(files.has_failed() for files in self._chosen(task_id))

    def _chosen(self, task_id: int | None) -> Iterable[TaskFiles]:
        return map(self.files, self.task_ids() if task_id is None else [task_id])

    def __repr__(self) -> str:
        return f"<Task {self._start!r}>"
