"""A worker, as its parent sees it."""

import logging
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from returnn_runtime.config import get_global_config
from returnn_runtime.log import logger
from returnn_runtime.supervisor.link import STACKS_SIGNAL
from returnn_runtime.workers.lanes import Dealer, Lane, Parcel, Work, ended_epoch, unpack
from returnn_runtime.workers.shipping import seal, ship
from returnn_runtime.workers.spawning import spawn
from returnn_runtime.workers.wire import Wire

_ROUNDS_AHEAD = 4
_CLOSING_SECONDS = 10
_POLL_SECONDS = 1.0
_GRACE_SECONDS = 2  # for a lead to report which of its own workers hangs


class WorkerError(RuntimeError):
    """A data worker has died or hangs."""


class WorkerProcess:
    """`helpers` is how many workers this one may start in turn. It ends when its parent does."""

    def __init__(self, helpers: int, timeout: float) -> None:
        self._timeout, self._grace = timeout, _GRACE_SECONDS if helpers else 0
        self.numbers: Iterator[int] = count()
        self.inboxes: dict[int, SimpleQueue[Any]] = {}
        own_end, its_end = socket.socketpair()
        with its_end:
            self._process, self._lifeline = spawn(its_end)
        self._wire = Wire(own_end)
        self._sorter = threading.Thread(target=self._sort_mail, name="data worker's mail", daemon=True)
        self._sorter.start()
        config = get_global_config(raise_exception=False)
        self.send(config and seal(config), logger.getEffectiveLevel(), helpers, timeout)

    def send(self, *message: Any) -> None:
        with suppress(OSError):  # the next wait says what became of the worker
            self._wire.send(*message)

    def poll(self, inbox: SimpleQueue[Any], seconds: float) -> Any:
        """The next mail, or None if there is none in time."""
        waited = 0.0  # counted in polls, so that a time in which all processes were paused does not count
        while waited < seconds:
            has_ended = not self._sorter.is_alive() or self._process.poll() is not None
            with suppress(Empty):
                if (mail := inbox.get(timeout=0.1 if has_ended else min(_POLL_SECONDS, seconds))) is not None:
                    return mail
            if has_ended:
                raise WorkerError(f"The data worker with pid {self._process.pid} {self._fate()}.")
            waited += _POLL_SECONDS
        return None

    def wait_for(self, inbox: SimpleQueue[Any]) -> Any:
        if (mail := self.poll(inbox, self._timeout + self._grace)) is not None:
            return mail
        self._process.send_signal(STACKS_SIGNAL)
        time.sleep(0.2)
        self._process.kill()
        raise WorkerError(
            f"The data worker with pid {self._process.pid} gave nothing for {self._timeout:g} s, and was ended. Its "
            'stacks are on stderr. If it was only slow, raise config["torch_dataloader_opts"]["timeout"].'
        )

    def hang_up(self) -> None:
        self._wire.hang_up()

    def close(self) -> None:
        self.hang_up()
        self._fate()
        self._sorter.join()
        self._wire.close()
        self._lifeline.close()

    def _fate(self) -> str:
        try:
            status = self._process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            status = self._process.wait()
        if status >= 0:
            return f"exited with status {status}"
        advice = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
        return f"was killed by {signal.Signals(-status).name}{advice}"

    def _sort_mail(self) -> None:
        try:
            with suppress(EOFError):
                while True:
                    number, mail = self._wire.receive()
                    if number is None:
                        logger.handle(logging.makeLogRecord({"name": logger.name, **mail}))
                    elif inbox := self.inboxes.get(number):
                        inbox.put(mail)
        finally:
            for inbox in list(self.inboxes.values()):
                inbox.put(None)


class RemoteReplica:
    """A replica in a worker. Its lane gets a credit for each parcel that is taken, and so stays a little ahead."""

    def __init__(self, process: WorkerProcess, shipped_opener: bytes) -> None:
        self._process, self._number, self._lane = process, next(process.numbers), -1
        process.send("host", self._number, shipped_opener)

    def run(self, work: Work, *arguments: Any, seed: object, dealer: Dealer | None = None) -> Lane:
        process, (lane, inbox) = self._process, self._new_inbox()
        process.send("run", self._number, lane, ship((work, arguments, seed)), dealer is not None)
        if dealer:
            dealer.join(lambda hand: process.send("hand", self._number, lane, hand))

        def next_parcel() -> Parcel:
            if self._lane != lane:
                raise ended_epoch()
            while not isinstance(mail := process.wait_for(inbox), Parcel):
                assert dealer  # the mail is the round that the lane has come to
                dealer.deal_until(mail + _ROUNDS_AHEAD)
            process.send("credit", self._number, lane)
            return mail

        return unpack(next_parcel)

    def close(self) -> None:
        """Waits, so that the files which the replica held can be evicted afterwards."""
        lane, inbox = self._new_inbox()
        self._process.send("close", self._number, lane)
        with suppress(WorkerError):
            self._process.poll(inbox, _CLOSING_SECONDS)
        del self._process.inboxes[lane]

    def _new_inbox(self) -> tuple[int, SimpleQueue[Any]]:
        if old := self._process.inboxes.pop(self._lane, None):
            old.put(Parcel(error=ended_epoch()))  # or a thread that waits there would find the worker to hang
        self._lane = next(self._process.numbers)
        return self._lane, self._process.inboxes.setdefault(self._lane, SimpleQueue())
