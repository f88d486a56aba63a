"""The claim on a task, and the format of its file."""

import json
import multiprocessing
import os
import socket
import time
from pathlib import Path

import pytest
from sample_jobs import Write

from merope.errors import SetupError
from merope.manager.states import State, Unit, status_of
from merope.workdir.attempts import LEASE_SECONDS, Attempt
from merope.workdir.layout import JobDirectory, TaskFiles
from merope.workdir.preparation import set_up

VERSION_1 = """
{"version": 1, "host": "node7", "pid": 1, "process_start": 5.0, "session": 1, "gpus": ["3"],
 "started": 9.0, "ended": null}
"""


@pytest.fixture
def first(tmp_path):
    attempt = Attempt(TaskFiles(JobDirectory(str(tmp_path), "a/Job.x"), "run", 1), 1)
    os.makedirs(attempt.task.job.records)
    return attempt


def test_exactly_one_of_many_gets_each_attempt(first):
    attempts = [Attempt(first.task, number) for number in range(1, 21) for _ in range(4)]
    with multiprocessing.get_context("fork").Pool(4) as pool:
        won = pool.map(Attempt.claim, attempts, chunksize=1)
    assert [attempt.number for attempt, got in zip(attempts, won, strict=True) if got] == list(range(1, 21))
    assert Attempt.latest(first.task).number == 20


def test_attempt_lives_until_it_ends(first):
    assert first.live_record() is None
    first.claim()
    assert first.live_record().pid == os.getpid()
    first.end("finished")
    assert first.live_record() is None


def test_another_process_with_the_same_pid_is_not_the_worker(first):
    record = json.loads(VERSION_1) | {"host": socket.gethostname(), "pid": os.getpid(), "process_start": -100}
    Path(first.path).write_text(json.dumps(record))
    assert first.live_record() is None


def test_worker_on_another_host_lives_while_it_renews_its_lease(first):
    Path(first.path).write_text(VERSION_1)
    assert first.live_record().gpus == ["3"]
    os.utime(first.path, (0, time.time() - LEASE_SECONDS - 1))
    assert first.live_record() is None
    first.renew()
    assert first.live_record()


def test_worker_in_a_container_is_not_looked_up_by_its_pid(first):
    record = json.loads(VERSION_1) | {"host": socket.gethostname(), "process_start": -100, "pid_namespace": "pid:[1]"}
    Path(first.path).write_text(json.dumps(record))
    assert first.live_record()


def test_newer_format_is_refused(first):
    Path(first.path).write_text('{"version": 2}')
    with pytest.raises(SetupError, match="newer Merope"):
        first.record()


def test_a_worker_that_begins_while_the_files_are_read_counts_as_running(workspace, monkeypatch):
    job = Write("a")
    unit = Unit(job, job._sis_tasks()[0], 1)
    set_up(job)

    def begin_just_now(files):
        Attempt(files, 1).claim()
        Path(files.log).touch()
        return False

    monkeypatch.setattr(TaskFiles, "has_failed", begin_just_now)
    assert status_of(unit, workspace.settings).state is State.RUNNING
