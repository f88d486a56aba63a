"""When a trainer is started again, and when the run ends."""

import signal
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

from returnn_runtime.log import logger, logging_to
from returnn_runtime.supervisor.attempt import FORWARDED_SIGNALS, Outcome, run_attempt
from returnn_runtime.supervisor.link import Failure

__all__ = ["supervise"]


def supervise(command: Sequence[str], *, grace_seconds: float = 30.0) -> int:
    """Run the trainer `command` until it completes or cannot, and return the exit status.

    A trainer that outlasts a signal to stop by `grace_seconds` is killed.
    """
    signals: deque[int] = deque()
    with ExitStack() as handlers:
        for number in FORWARDED_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, lambda n, _: signals.append(n)))
        return _run(command, signals, grace_seconds)


def _run(command: Sequence[str], signals: deque[int], grace_seconds: float) -> int:
    settings, saved_epoch = Outcome(), 0
    seen: set[str] = set()
    while True:
        outcome = run_attempt(command, signals, grace_seconds)
        if outcome.is_complete and outcome.returncode == 0:
            return 0
        if outcome.restart is not None:
            settings = outcome
        if outcome.saved_epoch > saved_epoch:
            saved_epoch, seen = outcome.saved_epoch, set()
        failure = outcome.failure or _silent_failure(outcome.returncode)
        # Killed before it had read its config, a trainer has done nothing that could not be done twice.
        may_restart = outcome.returncode < 0 if settings.restart is None else settings.restart
        with logging_to(settings.log_files, settings.verbosity):
            if outcome.interrupted_by:
                logger.error("Interrupted by %s.", _signal_name(outcome.interrupted_by))
                return 128 + outcome.interrupted_by
            if failure.identity in seen:
                logger.error("Giving up: the trainer failed in the same way twice, and saved no epoch in between.")
            if failure.identity in seen or failure.is_final or not may_restart:
                logger.error("%s", failure.details)
                return 128 - outcome.returncode if outcome.returncode < 0 else outcome.returncode or 1
            seen.add(failure.identity)
            if outcome.failure:
                logger.error("%s", failure.details)
            logger.error("Restarting the trainer. Cause: %s", failure.summary)


def _silent_failure(returncode: int) -> Failure:
    if returncode >= 0:
        summary = f"The trainer exited with status {returncode} without completing its task."
    else:
        hint = ", which is also how the system ends a process that runs out of memory" * (-returncode == signal.SIGKILL)
        summary = f"The trainer was killed by {_signal_name(-returncode)}{hint}."
    return Failure(summary, details=summary, identity=summary)


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
