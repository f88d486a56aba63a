"""Signals that ask a training to stop. They are noted, and acted on where its state can be saved."""

import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from typing import Self

from returnn_runtime.errors import Interrupted

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_ECHO_SECONDS = 0.3  # a signal to all processes of a job comes once more through the supervisor
_UNHANDLED = (signal.SIG_DFL, signal.default_int_handler)


class StopRequest(ExitStack):
    """Listens within its block, but not to a signal that is ignored or that the config handles itself."""

    signal: int | None = None
    _first_interrupt: float | None = None

    def __enter__(self) -> Self:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in _UNHANDLED:
                self.callback(signal.signal, number, signal.signal(number, self._note))
        self._pid = os.getpid()
        return self

    def obey(self) -> None:
        if self.signal:
            raise Interrupted(self.signal)

    def _note(self, number: int, _: object) -> None:
        if os.getpid() != self._pid:  # a process that the user's code has forked
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        self.signal = number
        if number != signal.SIGINT:
            return
        if self._first_interrupt is None:
            self._first_interrupt = time.monotonic()
            with suppress(OSError):  # Ctrl-C also ends a `tee` that this writes to
                os.write(2, b"\nSaving after this update. Press Ctrl-C again to stop without.\n")
        elif time.monotonic() - self._first_interrupt > _ECHO_SECONDS:
            raise KeyboardInterrupt
