"""Claims a task, runs it, and leaves the marker that says how it ended."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Mapping
from typing import NoReturn

from merope.engines.slurm.allocation import Allocation
from merope.errors import SetupError, user_traceback
from merope.import_names import CLAIM_VARIABLE
from merope.job import Job
from merope.provenance.job_record import read_job_record
from merope.provenance.software import describe_software
from merope.task import Task
from merope.workdir.attempts import Attempt
from merope.workdir.layout import TaskFiles
from merope.workdir.leftovers import end_leftovers, end_own_descendants
from merope.workdir.preparation import load_job
from merope.worker.aftermath import Aftermath
from merope.worker.claim import claim_here, claim_in
from merope.worker.heartbeat import Heartbeat
from merope.worker.inputs import FileWatch, await_inputs
from merope.worker.team import Team
from merope.worker.verdict import KILLED, Verdict, verdict_on
from merope.worker_call import ATTEMPT_VARIABLE
from merope.workspace import Workspace

log = logging.getLogger(__name__)


def run_worker(workspace: Workspace, task: TaskFiles, *, redirect_output: bool, queued_for: int | None = None) -> None:
    """Run the task in this process, which it takes over. Unless the task succeeds, the process ends here.

    `queued_for` is the attempt that a manager has put this worker into a cluster's queue for.
    """
    allocation = Allocation.of_this_process() if queued_for else None
    attempt = claim_in(allocation, Attempt(task, queued_for)) if allocation and queued_for else claim_here(task)
    if attempt is None:
        return
    os.environ[ATTEMPT_VARIABLE] = attempt.on_node(0).path
    end_leftovers(attempt.previous())
    if attempt.node == 0 and task.has_failed():
        task.begin_next_try()
    _open_log(attempt.log, redirect_output)
    log.info("Task %s.%d of %s on %s, pid %d", task.name, task.number, task.job.name, os.uname().nodename, os.getpid())
    if allocation:
        log.info("Slurm job %s, node %d of %d", allocation.id, allocation.node, allocation.nodes)
    _note_software(workspace, attempt)
    _Run(workspace, attempt, allocation).complete()


def _open_log(path: str, redirect_output: bool) -> None:
    with open(path, "a") as file:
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
    def __init__(self, workspace: Workspace, attempt: Attempt, allocation: Allocation | None) -> None:
        self._workspace = workspace
        self._attempt = attempt
        self._files = attempt.task
        self._variables = allocation.variables if allocation else {}
        self._team = Team(attempt, allocation.nodes if allocation and attempt.node == 0 else 1)
        self._last_word = threading.RLock()  # for the thread that ends the task; never released
        self._inputs = FileWatch([])
        self._heartbeat = Heartbeat(attempt, on_superseded=_give_way)

    def complete(self) -> None:
        """Returns only if the task succeeds. Its marker is then written as the process ends."""
        worker, aftermath = os.getpid(), Aftermath(self._files.job / "output")
        self._team.watch(self._give_up)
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
        verdict = self._team.agree(Verdict("paused" if task.continuable else "finished"))
        if verdict.ending in ("failed", "interrupted"):
            self._give_up(verdict)
        aftermath.then(lambda: self._succeed(task, verdict))

    def _succeed(self, task: Task, verdict: Verdict) -> None:
        try:
            for attribute in list(vars(task._job).values()):
                if isinstance(attribute, io.IOBase) and attribute not in (sys.stdout, sys.stderr):
                    attribute.close()  # or what it has buffered would be lost
        except Exception as error:
            self._fail(error)
        self._end(verdict)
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
        enter_environment(job, self._variables)
        return workspace.running_task

    def _fail(self, error: BaseException) -> NoReturn:
        self._last_word.acquire()
        sys.stdout.flush()
        print(user_traceback(error), file=sys.stderr, flush=True)
        end_own_descendants()
        task = self._workspace.running_task
        self._leave(self._team.agree(verdict_on(error, is_resumable=task is not None and task.resumeable())))

    def _give_up(self, verdict: Verdict) -> NoReturn:
        """For what has happened on another node."""
        self._last_word.acquire()
        log.error("%s", verdict.reason or "The task was interrupted on another node.")
        end_own_descendants()
        self._leave(verdict)

    def _leave(self, verdict: Verdict) -> NoReturn:
        if verdict.ending == "interrupted":
            log.warning("The task counts as interrupted, not as failed.")
        self._end(verdict)
        # Any status but 0 has Slurm end all nodes, and when that is to happen is for node 0 to say.
        status = 0 if self._attempt.node else 1 if verdict.ending == "failed" else KILLED
        os._exit(status)  # an orderly exit would wait for the task's threads, perhaps for ever

    def _end(self, verdict: Verdict) -> None:
        changed_inputs = self._inputs.changed()
        self._heartbeat.stop(out_of_memory=verdict.signal == signal.SIGKILL)
        if self._attempt.next().exists():
            _give_way()
        for name in changed_inputs:
            log.warning("The input %s changed while the task ran.", name)
        if self._attempt.node == 0 and verdict.ending == "finished":
            self._files.mark_finished()
        elif self._attempt.node == 0 and verdict.reason:
            self._files.mark_failed(verdict.reason)
        self._attempt.end(**vars(verdict), peak_memory_gb=self._heartbeat.peak_memory_gb, changed_inputs=changed_inputs)


def _give_way() -> NoReturn:
    """This worker was cut off or frozen for so long that it was taken for dead. It must leave no marker."""
    log.warning("A later attempt has taken over this task. Process %d stops.", os.getpid())
    end_own_descendants()
    os._exit(KILLED)


def _find_task(job: Job, files: TaskFiles) -> Task:
    tasks = {task.name(): task for task in job._sis_tasks()}
    task = tasks.get(files.name)
    if task is None or files.number not in task.task_ids():
        offered = ", ".join(f"{name} (ids 1 to {len(task.task_ids())})" for name, task in tasks.items())
        raise SetupError(f"{type(job).__name__} has no task {files.name} with the id {files.number}, only {offered}.")
    return task


def enter_environment(job: Job, variables: Mapping[str, str] | None = None) -> None:
    """`variables` are there whatever the job asks for."""
    ours = {name: os.environ[name] for name in (ATTEMPT_VARIABLE, CLAIM_VARIABLE) if name in os.environ}
    # As in Sisyphus, a task that is given `$PATH` finds this Python first.
    if (folder := os.path.dirname(sys.executable)) != os.get_exec_path()[0]:
        os.environ["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])
    job._sis_environment.modify_environment()
    os.environ.update(ours, **(variables or {}))
