"""Signals that ask a training to stop. They are noted, and acted on where its state can be saved."""

import os
import signal
import threading
from contextlib import ExitStack
from typing import Self

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_UNHANDLED = (signal.SIG_DFL, signal.default_int_handler)


class StopRequest(ExitStack):
    """Listens within its block, but not to a signal that is ignored or that the config handles itself."""

    signal: int | None = None

    def __enter__(self) -> Self:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in _UNHANDLED:
                self.callback(signal.signal, number, signal.signal(number, self._note))
        self._pid = os.getpid()
        return self

    def _note(self, number: int, _: object) -> None:
        if os.getpid() != self._pid:  # a process that the user's code has forked
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if number == signal.SIGINT:
            if self.signal == number:
                raise KeyboardInterrupt
            os.write(2, b"\nSaving after this update. Press Ctrl-C again to stop without.\n")
        self.signal = number
