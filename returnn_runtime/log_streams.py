"""The runtime's log as files to print to, as in `print(..., file=log.v3)`."""

import io
import threading
from types import SimpleNamespace

from returnn_runtime.log import LEVELS, logger


class _Stream(io.TextIOBase):
    def __init__(self, level: int) -> None:
        self._level, self._begun = level, threading.local()

    def write(self, text: str) -> int:
        *lines, self._begun.line = (getattr(self._begun, "line", "") + text).split("\n")
        for line in lines:
            logger.log(self._level, "%s", line)
        return len(text)


class _Verbose:
    def __getitem__(self, verbosity: int) -> bool:
        return logger.isEnabledFor(LEVELS[verbosity])


log = SimpleNamespace(
    **{f"v{verbosity}": _Stream(LEVELS[max(verbosity, 3)]) for verbosity in range(1, 6)},
    error=_Stream(LEVELS[0]),
    verbose=_Verbose(),
    print_warning=lambda text, **_: logger.warning("%s", text),
)
