"""The supervisor, over real processes that fail as they are told to."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
from processes import eventually, is_alive

TRAINER = """
import ctypes, os, signal, subprocess, sys, threading, time
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.supervisor import Failure, Link

link = Link.inherited()
def configure(restart=True, **more): link.configured(restart=restart, log_files=["log"], verbosity=3, **more)
def die(): os.kill(os.getpid(), signal.SIGKILL)
def fail(error):
    try: raise error
    except Exception: link.failed(Failure.of(error)); sys.exit(1)
def linger(): threading.Thread(target=time.sleep, args=[600]).start()
def hang():
    child = subprocess.Popen(["sleep", "600"])
    print(os.getpid(), child.pid, flush=True)
    ctypes.PyDLL(None).sleep(600)  # holds the GIL

with open("attempts", "a") as attempts:
    attempt = attempts.tell()
    attempts.write("x")
exec(sys.argv[1 + attempt])
"""
SUPERVISOR = "import sys, returnn_runtime.supervisor as s; sys.exit(s.supervise(sys.argv[1:], grace_seconds=0.3))"
DONE = "configure(); link.completed()"


@pytest.fixture
def start(tmp_path):
    """Starts a supervisor whose trainer runs one of `attempts` after the other."""
    with ExitStack() as stack:

        def started(*attempts):
            command = [sys.executable, "-c", SUPERVISOR, sys.executable, "-c", TRAINER, *attempts]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield started


@pytest.mark.parametrize(
    ("attempts", "status", "last_line"),
    [
        (["configure(); die()", DONE], 0, "Restarting the trainer. Cause: The trainer was killed by SIGKILL"),
        (["die()", DONE], 0, "Restarting"),
        (["configure(); die()", "configure(); fail(OSError('x'))", DONE], 0, "Restarting the trainer. Cause: OSError"),
        ([f"configure(); link.saved({n}); die()" for n in (1, 2, 3)] + [DONE], 0, "Restarting"),
        (["configure(); link.saved(1); die()"] * 2, 137, "The trainer was killed by SIGKILL"),
        ([f"configure(); fail(KeyError({n}))" for n in (1, 2)], 1, "KeyError: 2"),
        (["configure(); os._exit(0)"] * 2, 1, "The trainer exited with status 0 without completing"),
        (["configure(); link.saved(1); fail(ConfigError('no use trying'))"], 1, "ConfigError: no use trying"),
        (["configure(); fail(DataError('no such file'))"], 1, "DataError: no such file"),
        (["configure(); link.saved(1); fail(DataError('no such file'))", DONE], 0, "Restarting"),
        (["configure(); link.saved(1); fail(DataError('no such file'))"] * 2, 1, "DataError: no such file"),
        (["configure(); linger(); fail(KeyError(1))"] * 2, 1, "KeyError: 1"),
        (["configure(hang_seconds=0.5); link.beat(); linger(); link.completed()", DONE], 0, "Restarting"),
        (["configure(restart=False); die()"], 137, "The trainer was killed"),
        (["fail(ImportError('in the config'))"], 1, "ImportError: in the config"),
    ],
)
def test_restarts(start, tmp_path, attempts, status, last_line):
    supervisor = start(*attempts)
    errors = supervisor.communicate(timeout=60)[1]
    assert (supervisor.returncode, len((tmp_path / "attempts").read_text())) == (status, len(attempts))
    assert errors.splitlines()[-1].startswith(last_line)
    if attempts[0].startswith("configure"):
        assert (tmp_path / "log").read_text() == errors


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
@pytest.mark.parametrize("prelude", ["", "signal.signal(signal.SIGTERM, signal.SIG_IGN);"])
def test_a_signal_ends_everything_without_a_restart(start, tmp_path, number, prelude):
    supervisor = start(f"configure(); {prelude} hang()", DONE)
    pids = list(map(int, supervisor.stdout.readline().split()))
    supervisor.send_signal(number)
    assert supervisor.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not any(map(is_alive, pids)), 10)
    assert len(pids) == 2
    assert (tmp_path / "attempts").read_text() == "x"


def test_a_trainer_that_handles_a_signal_goes_on(start):
    wait = "usr1 = [signal.SIGUSR1]; signal.pthread_sigmask(signal.SIG_BLOCK, usr1); print(flush=True)"
    supervisor = start(f"configure(); {wait}; signal.sigwait(usr1); time.sleep(0.5); link.completed()")
    supervisor.stdout.readline()
    supervisor.send_signal(signal.SIGUSR1)
    assert supervisor.wait(60) == 0


def test_a_crashed_trainers_children_end_before_the_next_begins(start):
    supervisor = start("configure(); hang()", "configure(); hang()")
    trainer, child = map(int, supervisor.stdout.readline().split())
    os.kill(trainer, signal.SIGKILL)
    assert supervisor.stdout.readline()
    assert not is_alive(child)


def test_ctrl_z_pauses_the_trainer_too(start):
    supervisor = start("configure(); hang()")
    processes = [psutil.Process(pid) for pid in (supervisor.pid, int(supervisor.stdout.readline().split()[0]))]
    supervisor.send_signal(signal.SIGTSTP)
    eventually(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes), 10)
    supervisor.send_signal(signal.SIGCONT)
    eventually(lambda: all(process.status() == psutil.STATUS_SLEEPING for process in processes), 10)


def test_a_trainer_without_a_heartbeat_is_restarted_with_its_stacks(start, tmp_path):
    beating = "configure(hang_seconds=1)\nfor _ in range(15): link.beat(); time.sleep(0.1)\n"
    supervisor = start(beating + "link.saved(1); hang()", beating + "link.completed()")
    pids = supervisor.stdout.readline().split()
    assert supervisor.wait(60) == 0
    assert not any(map(is_alive, map(int, pids)))
    log = (tmp_path / "log").read_text()
    assert "in hang" in log
    assert log.endswith("Restarting the trainer. Cause: The trainer hangs: it made no step for 1 s.\n")


def test_a_trainer_that_is_saving_outlasts_the_grace_period(start, tmp_path):
    saving = "signal.signal(15, lambda *_: None); configure()\nwith link.saving(): print(flush=True); time.sleep(1.5)\n"
    supervisor = start(saving + "open('saved', 'w'); link.interrupted(15); sys.exit(143)")
    supervisor.stdout.readline()
    supervisor.terminate()
    assert supervisor.wait(60) == 143
    assert (tmp_path / "saved").exists()


def test_a_save_that_fails_after_a_signal_is_logged(start, tmp_path):
    failing = "signal.signal(15, lambda *_: fail(OSError('disk full')))"
    supervisor = start(f"{failing}; configure(); print(flush=True); time.sleep(60)")
    supervisor.stdout.readline()
    supervisor.terminate()
    assert supervisor.wait(60) == 143
    assert (tmp_path / "log").read_text().endswith("OSError: disk full\nInterrupted by SIGTERM.\n")


def test_a_trainer_that_alone_was_told_to_stop_is_not_restarted(start, tmp_path):
    assert start("configure(); link.interrupted(signal.SIGUSR1); sys.exit(138)").wait(60) == 138
    assert (tmp_path / "log").read_text() == "Interrupted by SIGUSR1.\n"


def test_a_child_in_a_session_of_its_own_ends_too(start):
    supervisor = start("print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid, flush=True); " + DONE)
    stray = int(supervisor.stdout.readline())
    assert supervisor.wait(60) == 0
    assert not is_alive(stray)
