"""When a trainer is started again, and when the run ends."""

import signal
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

from returnn_runtime.log import logger, logging_to
from returnn_runtime.supervisor.attempt import FORWARDED_SIGNALS, Outcome, run_attempt
from returnn_runtime.supervisor.link import Failure


def supervise(command: Sequence[str], *, grace_seconds: float = 30.0) -> int:
    """Run the trainer `command` until it completes or cannot, and return the exit status.

    A trainer that outlasts a signal to stop, or its own exception, by `grace_seconds` is killed, unless it is saving.
    """
    signals: deque[int] = deque()
    with ExitStack() as handlers:
        for number in FORWARDED_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, lambda n, _: signals.append(n)))
        return _run(command, signals, grace_seconds)


def _run(command: Sequence[str], signals: deque[int], grace_seconds: float) -> int:
    settings, saved_step = Outcome(), 0
    seen: set[str] = set()
    while True:
        outcome = run_attempt(command, signals, grace_seconds)
        if outcome.is_complete and outcome.returncode == 0:
            return 0
        if outcome.restart is not None:
            settings = outcome
        if has_advanced := outcome.saved_step > saved_step:
            saved_step, seen = outcome.saved_step, set()
        failure = outcome.failure or _silent_failure(outcome.returncode)
        # A bad file in a training that has worked so far may be no more than a file server's bad moment.
        is_final = failure.is_final and not (failure.is_about_data and has_advanced)
        # Killed before it had read its config, a trainer has done nothing that could not be done twice.
        may_restart = outcome.returncode < 0 if settings.restart is None else settings.restart
        with logging_to(settings.log_files, settings.verbosity):
            if outcome.interrupted_by:
                if outcome.failure:  # such as a full disk in the last save
                    logger.error("%s", failure.details)
                logger.error("Interrupted by %s.", _signal_name(outcome.interrupted_by))
                return 128 + outcome.interrupted_by
            if failure.identity in seen:
                logger.error("Giving up: the trainer failed in the same way twice, and saved nothing in between.")
            if failure.identity in seen or is_final or not may_restart:
                logger.error("%s", failure.details)
                return _exit_status(outcome)
            seen.add(failure.identity)
            if outcome.failure:
                logger.error("%s", failure.details)
            logger.error("Restarting the trainer. Cause: %s", failure.summary)


def _exit_status(outcome: Outcome) -> int:
    if outcome.failure or not outcome.returncode:
        return 1
    return outcome.returncode if outcome.returncode > 0 else 128 - outcome.returncode


def _silent_failure(returncode: int) -> Failure:
    if returncode >= 0:
        summary = f"The trainer exited with status {returncode} without completing its task."
    else:
        hint = ", which is also how the system ends a process that runs out of memory" * (-returncode == signal.SIGKILL)
        summary = f"The trainer was killed by {_signal_name(-returncode)}{hint}."
    return Failure(summary, details=summary, identity=summary)


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
