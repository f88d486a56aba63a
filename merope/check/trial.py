"""Calls one job's `preflight` in a fork, with surroundings like a worker's."""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

from merope import files
from merope.check.result import Result, Verdict
from merope.errors import summarize
from merope.job import Job
from merope.settings import file_caching, worker_wrapper
from merope.workdir.leftovers import end_own_descendants
from merope.worker.run import enter_environment
from merope.workspace import current

_OWN_CODE = tuple(f"{Path(__file__).parents[2] / name}{os.sep}" for name in ("merope", "jobs", "serialization"))
_ORPHAN_POLL_SECONDS = 0.5


def try_job(job: Job, folder: Path, parent: int) -> NoReturn:
    """Takes over the process, and leaves `output` and, unless it is killed, `result` in `folder`."""
    try:
        _detach(folder)
        ending = threading.Lock()  # whichever thread takes it ends the process
        threading.Thread(target=_end_with, args=(parent, folder, ending), daemon=True).start()
        result = _call_hook(job, folder)
        ending.acquire()
        sys.stdout.flush()
        files.replace(str(folder / "result"), pickle.dumps(result))
        end_own_descendants()
    finally:
        os._exit(0)


def _detach(folder: Path) -> None:
    os.setsid()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    sys.stdout = sys.stderr = open(output, "w", buffering=1, errors="backslashreplace")  # noqa: SIM115


def _end_with(parent: int, folder: Path, ending: threading.Lock) -> None:
    """If the command is killed outright, nobody else is left to do this."""
    while os.getppid() == parent:
        time.sleep(_ORPHAN_POLL_SECONDS)
    ending.acquire()
    end_own_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _call_hook(job: Job, folder: Path) -> Result:
    notes = []
    if job._sis_worker_wrapper is not worker_wrapper:
        notes.append("It ran without the settings' worker_wrapper.")
    try:
        _act_as_worker(job, folder)
        for note in job.preflight(os.getcwd()) or ():
            notes.append(str(note))
    except (Exception, SystemExit) as error:
        if (verdict := getattr(error, "verdict", None)) in (Verdict.FAILED, Verdict.INCONCLUSIVE):
            return Result(Verdict(verdict), str(error), notes)
        return Result(Verdict.FAILED, _described(error), notes, last_output(folder))
    return Result(Verdict.OK, notes=notes)


def last_output(folder: Path) -> str:
    return files.tail(str(folder / "output"), 30)


def _act_as_worker(job: Job, folder: Path) -> None:
    workspace = current()
    workspace.in_manager, workspace.in_worker = False, True
    sys.path += workspace.finder.folders_in_use()
    enter_environment(job)
    for name in ("work", "tmp"):
        (folder / name).mkdir()
    os.chdir(folder / "work")
    tempfile.tempdir = temporary = str(folder / "tmp")
    os.environ.update(CUDA_VISIBLE_DEVICES="", PYTHONDONTWRITEBYTECODE="1", PWD=os.getcwd(), TMPDIR=temporary)
    vars(workspace.settings).update(TMP_PREFIX=os.path.join(temporary, "sis_"), file_caching=file_caching)


def _described(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OWN_CODE)]
    places = (f"  {frame.filename}, line {frame.lineno}, in {frame.name}\n    {frame.line}" for frame in frames)
    return "\n".join([summarize(error), *places])
