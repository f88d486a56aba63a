"""A process that has imported the worker and nothing of the user's, and forks once for each task.

Each fork reads the settings and imports the recipe anew, as a fresh worker would. Requests come as lines of JSON on the
socket that is standard input. The answers are `[pid, null]` when a worker has started and `[pid, status]` when it has
ended. The server ends when the manager hangs up; its workers go on.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
from typing import Any

from merope.cli import arguments, main
from merope.worker_call import ATTEMPT_VARIABLE

_PRELOADED = ("merope.cli.worker", "merope.toolkit", "encodings.utf_8_sig")


def serve() -> dict[str, Any]:
    """Returns only in a fork, with the request that it is to carry out."""
    manager = socket.socket(fileno=0)
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    received = b""
    while True:
        ready, _, _ = select.select([manager, wakeup], [], [])
        if wakeup in ready:
            wakeup.recv(4096)
            _report_exits(manager)
        if manager in ready:
            if not (chunk := manager.recv(65536)):
                os._exit(0)
            *lines, received = (received + chunk).split(b"\n")
            for line in lines:
                if pid := os.fork():
                    _tell(manager, pid, None)
                    continue
                os.setsid()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                manager.detach()
                wakeup.close()
                alarm.close()
                return dict(json.loads(line))


def _report_exits(manager: socket.socket) -> None:
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _tell(manager, ended[0], os.waitstatus_to_exitcode(ended[1]))
    except ChildProcessError:
        pass


def _tell(manager: socket.socket, pid: int, status: int | None) -> None:
    manager.sendall(json.dumps([pid, status]).encode() + b"\n")


def _become_worker(command: list[str], environment: dict[str, str], log: str) -> None:
    for name, flags, descriptors in ((os.devnull, os.O_RDONLY, [0]), (log, os.O_WRONLY | os.O_APPEND, [1, 2])):
        opened = os.open(name, flags)
        for descriptor in descriptors:
            os.dup2(opened, descriptor)
        os.close(opened)
    os.environ.update(environment)
    sys.argv, sys.orig_argv = command[1:], command
    _show_as(command, environment[ATTEMPT_VARIABLE])


def _show_as(command: list[str], attempt: str) -> None:
    """Overwrite the blanks that this process was started with, which is where other processes look.

    `ps` then shows the task, and the task's own forks can be traced to their attempt.
    """
    with open("/proc/self/stat", "rb") as file:
        command_start, command_end, _, environment_end = map(int, file.read().rpartition(b")")[2].split()[45:49])
    with open("/proc/self/environ", "rb") as file:
        blanks = file.read().partition(f"\0{ATTEMPT_VARIABLE}=".encode())[2]  # it is the last variable
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        for start, end, text in (
            (command_start, command_end, "\0".join(command)),
            (environment_end - len(blanks), environment_end, attempt),
        ):
            memory.seek(start)
            memory.write(os.fsencode(text).ljust(end - start, b"\0")[: end - start])


if __name__ == "__main__":
    _show_as(sys.orig_argv[:-1], "")  # fails where that cannot be done, and the manager starts workers itself
    for module in _PRELOADED:
        importlib.import_module(module)
    arguments.parser()
    gc.freeze()  # or each fork's collector would copy all these pages
    _become_worker(**serve())
    sys.exit(main())
