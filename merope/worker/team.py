"""A task on several nodes. Each notes how it has fared, and node 0 makes one verdict of that."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from merope.workdir.attempts import Attempt
from merope.worker.verdict import Verdict

JOINING_SECONDS = 600

_POLL_SECONDS = 0.25
_SAVING_SECONDS = 660  # for the last node to stop, once the first has
_ECHO_SECONDS = 2  # a failure may be only the echo of another node's end, of which word is still to come


class Team:
    """The other nodes, as node 0 sees them. A task on one node has none."""

    def __init__(self, attempt: Attempt, nodes: int) -> None:
        self._others = [attempt.on_node(node) for node in range(1, nodes)]
        self._start = time.monotonic()

    def watch(self, give_up: Callable[[Verdict], object]) -> None:
        """Have `give_up` called, on another thread, once the task can no longer succeed."""
        if self._others:
            threading.Thread(target=lambda: give_up(self._await_setback()), name="team", daemon=True).start()

    def agree(self, own: Verdict) -> Verdict:
        """The verdict on the whole task, after waiting for the other nodes as long as `own` is worth it."""
        seconds = {"failed": _ECHO_SECONDS, "interrupted": _SAVING_SECONDS * own.is_orderly_stop}.get(own.ending)
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while len(verdicts := self._verdicts()) < len(self._others) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return _joint([own, *verdicts])

    def _await_setback(self) -> Verdict:
        deadline = math.inf
        while True:
            time.sleep(_POLL_SECONDS)
            if setbacks := [each for each in self._verdicts() if each.ending in ("failed", "interrupted")]:
                deadline = min(deadline, time.monotonic() + _SAVING_SECONDS)
                if not all(each.is_orderly_stop for each in setbacks) or time.monotonic() > deadline:
                    return _joint(setbacks)

    def _verdicts(self) -> list[Verdict]:
        """Of the nodes that have ended."""
        return [verdict for share in self._others if (verdict := self._verdict_of(share))]

    def _verdict_of(self, share: Attempt) -> Verdict | None:
        try:
            if not share.exists():
                is_late = time.monotonic() > self._start + JOINING_SECONDS
                return Verdict("failed", f"Node {share.node} never began the task.") if is_late else None
            if share.live_record() or (record := share.record()) is None:
                return None
        except OSError:
            return None  # a hiccup of the file system
        reason = record.reason and f"On node {share.node}: {record.reason}\nIts log: {share.log}"
        return Verdict(record.ending or "interrupted", reason, record.signal, record.cause)


def _joint(verdicts: list[Verdict]) -> Verdict:
    """An interruption counts before a failure, since the loss of one node makes the others fail."""
    if interruptions := [each for each in verdicts if each.ending == "interrupted"]:
        return min(interruptions, key=lambda each: each.cause is None)
    if reasons := [each.reason for each in verdicts if each.reason]:
        return Verdict("failed", "\n".join(reasons))
    return verdicts[0]
