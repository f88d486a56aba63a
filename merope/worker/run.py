"""Claims a task, runs it, and leaves the marker that says how it ended."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import signal
import subprocess
import sys
from typing import NoReturn

from merope.errors import SetupError, summarize, user_traceback
from merope.import_names import CLAIM_VARIABLE
from merope.job import Job
from merope.provenance.job_record import read_job_record
from merope.provenance.software import describe_software
from merope.task import Task
from merope.workdir.attempts import Attempt, Ending, running_as
from merope.workdir.layout import TaskFiles
from merope.workdir.leftovers import end_leftovers, end_own_descendants
from merope.workdir.preparation import load_job
from merope.worker.aftermath import Aftermath
from merope.worker.heartbeat import Heartbeat
from merope.worker.inputs import FileWatch, await_inputs
from merope.worker_call import ATTEMPT_VARIABLE
from merope.workspace import Workspace

log = logging.getLogger(__name__)

_KILLED = 128 + signal.SIGKILL


def run_worker(workspace: Workspace, task: TaskFiles, *, redirect_output: bool) -> None:
    """Run the task in this process, which it takes over. Unless the task succeeds, the process ends here."""
    attempt = _claim(task)
    if attempt is None:
        return
    end_leftovers(attempt.previous())
    if task.has_failed():
        task.begin_next_try()
    _open_log(task, redirect_output)
    log.info("Task %s.%d of %s on %s, pid %d", task.name, task.number, task.job.name, os.uname().nodename, os.getpid())
    _note_software(workspace, attempt)
    _Run(workspace, attempt).complete()


def _claim(task: TaskFiles) -> Attempt | None:
    attempt = Attempt.assigned(task)
    if attempt is None:  # started by hand
        attempt = Attempt.latest(task).next()
        if worker := running_as(task):
            raise SetupError(f"This task is running already, as {worker}.")
    if task.is_finished() or task.job.is_finished():
        log.info("This task is finished already.")
        return None
    if not attempt.claim():
        log.info("Another worker has taken this task.")
        return None
    os.environ[ATTEMPT_VARIABLE] = attempt.path
    return attempt


def _open_log(task: TaskFiles, redirect_output: bool) -> None:
    with open(task.log, "a") as file:
        if file.tell():
            print("\n--- Started again ---\n", file=file, flush=True)
        if redirect_output:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _note_software(workspace: Workspace, attempt: Attempt) -> None:
    sources = (read_job_record(attempt.task.job) or {}).get("source", {})
    attempt.renew(software=describe_software(workspace.settings.BASE_DIR, {each["file"] for each in sources.values()}))


class _Run:
    def __init__(self, workspace: Workspace, attempt: Attempt) -> None:
        self._workspace = workspace
        self._attempt = attempt
        self._files = attempt.task
        self._inputs = FileWatch([])
        self._heartbeat = Heartbeat(attempt, on_superseded=_give_way)

    def complete(self) -> None:
        """Returns only if the task succeeds. Its marker is then written as the process ends."""
        worker, aftermath = os.getpid(), Aftermath(self._files.job / "output")
        try:
            task = self._prepare()
            with contextlib.chdir(self._files.job / "work"):
                for arguments in task.calls(self._files.number):
                    getattr(task._job, task.name())(*arguments)
        except BaseException as error:
            if os.getpid() != worker:
                raise  # a fork of the task is ending, not the task
            self._fail(error)
        if os.getpid() != worker:
            sys.exit(0)
        aftermath.then(lambda: self._succeed(task))

    def _succeed(self, task: Task) -> None:
        try:
            for attribute in list(vars(task._job).values()):
                if isinstance(attribute, io.IOBase) and attribute not in (sys.stdout, sys.stderr):
                    attribute.close()  # or what it has buffered would be lost
        except Exception as error:
            self._fail(error)
        self._end("paused" if task.continuable else "finished")
        log.info("Finished")

    def _prepare(self) -> Task:
        workspace = self._workspace
        workspace.in_worker = True
        job = load_job(self._files.job.path)
        sys.path += workspace.finder.folders_in_use()  # multiprocessing hands sys.path to its children, but no finder
        for output in job._sis_outputs.values():
            output.cached = False  # the job writes the file itself, not a copy
        inputs = sorted(path.get_path() for path in job._sis_inputs)
        await_inputs(inputs, workspace.settings)
        self._inputs = FileWatch(inputs)
        if job._sis_update_possible():
            job.update()  # as in Sisyphus, where `tasks()` may count on it
        workspace.running_task = _find_task(job, self._files)
        enter_environment(job)
        return workspace.running_task

    def _fail(self, error: BaseException) -> NoReturn:
        sys.stdout.flush()
        print(user_traceback(error), file=sys.stderr, flush=True)
        end_own_descendants()
        status = error.returncode if isinstance(error, subprocess.CalledProcessError) else None
        task = self._workspace.running_task
        # Sisyphus knows only a shell's report of the kill. A task that cannot resume is better off with its tries.
        killed = status == _KILLED or (status == -signal.SIGKILL and task is not None and task.resumeable())
        if killed or isinstance(error, KeyboardInterrupt):
            log.warning("The task counts as interrupted, not as failed.")
            self._end("interrupted", out_of_memory=killed)
            os._exit(_KILLED)
        self._end("failed", reason=summarize(error))
        os._exit(1)  # an orderly exit would wait for the task's threads, perhaps for ever

    def _end(self, ending: Ending, *, reason: str = "", out_of_memory: bool = False) -> None:
        changed_inputs = self._inputs.changed()
        self._heartbeat.stop(out_of_memory=out_of_memory)
        if self._attempt.next().exists():
            _give_way()
        for name in changed_inputs:
            log.warning("The input %s changed while the task ran.", name)
        if ending == "finished":
            self._files.mark_finished()
        elif ending == "failed":
            self._files.mark_failed(reason)
        self._attempt.end(ending, peak_memory_gb=self._heartbeat.peak_memory_gb, changed_inputs=changed_inputs)


def _give_way() -> NoReturn:
    """This worker was cut off or frozen for so long that it was taken for dead. It must leave no marker."""
    log.warning("A later attempt has taken over this task. Process %d stops.", os.getpid())
    end_own_descendants()
    os._exit(_KILLED)


def _find_task(job: Job, files: TaskFiles) -> Task:
    tasks = {task.name(): task for task in job._sis_tasks()}
    task = tasks.get(files.name)
    if task is None or files.number not in task.task_ids():
        offered = ", ".join(f"{name} (ids 1 to {len(task.task_ids())})" for name, task in tasks.items())
        raise SetupError(f"{type(job).__name__} has no task {files.name} with the id {files.number}, only {offered}.")
    return task


def enter_environment(job: Job) -> None:
    ours = {name: os.environ[name] for name in (ATTEMPT_VARIABLE, CLAIM_VARIABLE) if name in os.environ}
    # As in Sisyphus, a task that is given `$PATH` finds this Python first.
    if (folder := os.path.dirname(sys.executable)) != os.get_exec_path()[0]:
        os.environ["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])
    job._sis_environment.modify_environment()
    os.environ.update(ours)
