"""Claims a task, runs it, and leaves the marker that says how it ended."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time

from merope.attempts import ATTEMPT_VARIABLE, Attempt
from merope.errors import SetupError, summarize, user_traceback
from merope.import_names import CLAIM_VARIABLE
from merope.job import Job
from merope.job_directory import TaskFiles
from merope.job_setup import load_job
from merope.settings import Settings
from merope.worker.heartbeat import Heartbeat
from merope.worker.leftovers import end_leftovers, end_own_descendants
from merope.workspace import Workspace

log = logging.getLogger(__name__)

_KILLED = 128 + signal.SIGKILL
_LINGER_SECONDS = 10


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
    status = _run_and_mark(workspace, attempt)
    if status:
        end_own_descendants()
        attempt.end()
        os._exit(status)  # an orderly exit would wait for the task's threads, perhaps for ever
    attempt.end()
    reminder = threading.Timer(_LINGER_SECONDS, log.warning, ["Waiting for threads or processes that the task left"])
    reminder.daemon = True
    reminder.start()


def _claim(task: TaskFiles) -> Attempt | None:
    attempt = Attempt.assigned(task)
    if attempt is None:  # started by hand
        latest = Attempt.latest(task)
        if record := latest.live_record():
            raise SetupError(f"This task is running already, as process {record.pid} on {record.host}.")
        attempt = latest.next()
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


def _run_and_mark(workspace: Workspace, attempt: Attempt) -> int:
    heartbeat = Heartbeat(attempt)
    worker = os.getpid()
    try:
        continuable = _run(workspace, attempt.task)
    except BaseException as error:
        if os.getpid() != worker:
            raise  # a fork of the task is ending, not the task
        sys.stdout.flush()
        print(user_traceback(error), file=sys.stderr, flush=True)
        killed = isinstance(error, subprocess.CalledProcessError) and error.returncode in (_KILLED, -signal.SIGKILL)
        heartbeat.stop(out_of_memory=killed)
        if killed or isinstance(error, KeyboardInterrupt):
            log.warning("The task counts as interrupted, not as failed.")
            return _KILLED
        attempt.task.mark_failed(summarize(error))
        return 1
    heartbeat.stop(out_of_memory=False)
    if not continuable:
        attempt.task.mark_finished()
    log.info("Finished")
    return 0


def _run(workspace: Workspace, files: TaskFiles) -> bool:
    """Make the task's calls, and say whether it is continuable."""
    workspace.in_worker = True
    job = load_job(files.job)
    sys.path += workspace.finder.folders_in_use()  # multiprocessing hands sys.path to its children, but no finder
    for output in job._sis_outputs.values():
        output.cached = False  # the job writes the file itself, not a copy
    _await_inputs(job, workspace.settings)
    tasks = {task.name(): task for task in job._sis_tasks()}
    task = tasks.get(files.name)
    if task is None or files.number not in task.task_ids():
        offered = ", ".join(f"{name} (ids 1 to {len(task.task_ids())})" for name, task in tasks.items())
        raise SetupError(f"{type(job).__name__} has no task {files.name} with the id {files.number}, only {offered}.")
    _enter_environment(job)
    with contextlib.chdir(files.job / "work"):
        for arguments in task.calls(files.number):
            getattr(job, task.name())(*arguments)
    return task.continuable


def _await_inputs(job: Job, settings: Settings) -> None:
    """A network file system may show a file later here than to the manager."""
    deadline = time.monotonic() + settings.WAIT_PERIOD_FOR_INPUTS_AVAILABLE
    for name in sorted(path.get_path() for path in job._sis_inputs):
        if not os.path.exists(name):
            log.warning("Waiting for the input %s", name)
            while not os.path.exists(name) and time.monotonic() < deadline:
                time.sleep(0.2)
            if not os.path.exists(name) and settings.TASK_INPUTS_MUST_BE_AVAILABLE:
                raise FileNotFoundError(f"The input {name} does not exist on {os.uname().nodename}.")


def _enter_environment(job: Job) -> None:
    ours = {name: os.environ[name] for name in (ATTEMPT_VARIABLE, CLAIM_VARIABLE) if name in os.environ}
    environment = job._sis_environment.applied_to(os.environ) | ours
    os.environ.clear()
    os.environ.update(environment)
