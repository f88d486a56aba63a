"""Starts workers on this machine, each in a session of its own, so that it outlives the manager and its terminal."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

import psutil

from merope.engines.base import Launch
from merope.worker_call import ATTEMPT_VARIABLE, OWN_COMMAND

_ROOM = 2048  # bytes that a fork has for its command line, and for its attempt's name


class Processes:
    """Starting Python and importing the worker costs ten times what a small job does, so a plain worker is forked.

    A command that the settings have changed in any way is run as it is.
    """

    def __init__(self) -> None:
        self._server: _ForkServer | None = None

    def start(self, launch: Launch) -> int:
        on_exit = functools.partial(_ended, launch)
        with open(launch.log, "wb") as log:
            if _can_be_forked(launch) and (pid := self._suitable_server(launch).fork(launch, on_exit)):
                return pid
            process = subprocess.Popen(
                launch.command,
                cwd=launch.directory,
                env={**os.environ, **launch.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _in_background(lambda: on_exit(process.pid, process.wait()))
        return process.pid

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _suitable_server(self, launch: Launch) -> _ForkServer:
        # Variables such as PYTHONPATH and LD_LIBRARY_PATH act only on a process that starts with them.
        lasting = {name: value for name, value in launch.environment.items() if name.startswith("PYTHON")}
        surroundings = (launch.directory, {**os.environ, **lasting})
        if self._server is None or self._server.surroundings != surroundings:
            self.close()
            self._server = _ForkServer(*surroundings)
        return self._server


class _ForkServer:
    """The manager's end of `merope.cli.fork_server`."""

    def __init__(self, directory: str, environment: dict[str, str]) -> None:
        self.surroundings = (directory, environment)
        self._socket, theirs = socket.socketpair()
        others = {name: value for name, value in environment.items() if name != ATTEMPT_VARIABLE}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "merope.cli.fork_server", " " * _ROOM],
                cwd=directory,
                env={**others, ATTEMPT_VARIABLE: " " * _ROOM},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._next_on_exit: Callable[[int, int], None]
        self._pids: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        _in_background(self._listen)

    def fork(self, launch: Launch, on_exit: Callable[[int, int], None]) -> int | None:
        """The worker's pid. None if the server has ended, as it does at once on a system that it cannot work on."""
        self._next_on_exit = on_exit
        request = {"command": launch.command, "environment": dict(launch.environment), "log": launch.log}
        try:
            self._socket.sendall(json.dumps(request).encode() + b"\n")
        except OSError:
            return None
        if (pid := self._pids.get()) is None:
            self._pids.put(None)  # for the next caller
        return pid

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _listen(self) -> None:
        running = {}
        with contextlib.suppress(OSError), self._socket, self._socket.makefile("rb") as lines:
            for pid, status in map(json.loads, lines):
                if status is None:
                    running[pid] = self._next_on_exit
                    self._pids.put(pid)
                else:
                    running.pop(pid)(pid, status)
        self._pids.put(None)
        for pid, on_exit in running.items():
            _in_background(functools.partial(_await_orphan, pid, on_exit))
        self._process.wait()


def _can_be_forked(launch: Launch) -> bool:
    texts = ("\0".join(launch.command), launch.environment.get(ATTEMPT_VARIABLE, ""))
    return launch.command[:3] == [*OWN_COMMAND, "worker"] and all(len(os.fsencode(text)) < _ROOM for text in texts)


def _await_orphan(pid: int, on_exit: Callable[[int, int], None]) -> None:
    """Its status went with the server. As after a signal, the task's files have to tell how it ended."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.status() != psutil.STATUS_ZOMBIE and psutil.wait_procs([process], timeout=0.5)[1]:
            pass
    on_exit(pid, -signal.SIGKILL)


def _ended(launch: Launch, pid: int, status: int) -> None:
    if status != 0:
        # What a failed worker leaves running would go on writing to the job's directory.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    launch.on_exit(status)


def _in_background(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()
