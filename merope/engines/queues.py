"""What the manager asks of an engine that hands workers to a cluster's queue."""

from __future__ import annotations

import abc
import enum
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from merope.engines.base import Backend
from merope.requirements import Requirements


class Cause(enum.StrEnum):
    """What ended a worker from outside. The values stand in records, and complete "interrupted by"."""

    TIME = "its time limit"
    MEMORY = "its memory limit"
    NODE = "the failure of a node"
    PREEMPTION = "preemption"
    CANCELLATION = "a cancellation"
    REQUEUE = "a requeue"
    FORGOTTEN = "something that the cluster no longer knows"


class Phase(enum.Enum):
    PENDING = enum.auto()
    RUNNING = enum.auto()  # which lasts until its last process is gone
    OVER = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Workers to queue at once, which differ only in their task id."""

    name: str
    numbers: list[int]
    command: list[str]  # each worker gets its task id as the next word, and then `flags`
    flags: list[str]
    directory: str
    environment: Mapping[str, str]  # added to the manager's
    rqmt: Requirements
    log: tuple[str, str]  # the name of a worker's engine log: the parts before and after its task id
    may_rerun: bool  # whether the cluster may start a worker again by itself


@dataclass(frozen=True, kw_only=True)
class Listed:
    """What the cluster says of one worker."""

    id: str
    name: str
    number: int
    phase: Phase
    state: str  # in the cluster's own words, as are the next two
    nodes: str = ""
    reason: str = ""
    is_hopeless: bool = False  # the reason says that it asks for more than it can ever get
    status: int = 0  # the exit status; for a signal, its negative number
    cause: Cause | None = None


class NoAnswer(Exception):
    """Whether the command took effect is not known."""


class Refusal(Exception):
    """The cluster does not take this request, now or later."""


class QueueFull(Exception):
    """The user may queue no more for the present."""


class QueueEngine(Backend):
    """Each method tries once, and raises `NoAnswer` if that settles nothing."""

    title: str  # for messages
    poll_seconds: float
    command_seconds: float
    outage_seconds: float

    @abc.abstractmethod
    def name_for(self, task_name: str, workspace: str) -> str:
        """The same for every manager, and for no other task or work directory."""

    @abc.abstractmethod
    def submit(self, batch: Batch) -> dict[int, str]:
        """The id of each task id's worker. Also raises `Refusal` and `QueueFull`."""

    @abc.abstractmethod
    def listing(self) -> list[Listed]:
        """The user's workers, with those that have ended lately. Some may be missing."""

    @abc.abstractmethod
    def look_up(self, id: str) -> Listed | None:
        """None only if the cluster says that it has no such worker."""

    @abc.abstractmethod
    def cancel(self, ids: Collection[str]) -> None: ...

    @abc.abstractmethod
    def cause_of_end(self, listed: Listed | None, log: str) -> Cause | None:
        """`log` is the end of the worker's engine log."""

    def objection(self, rqmt: Requirements) -> str | None:
        return None  # only the cluster can tell

    def share(self, rqmt: Requirements) -> tuple[float, ...]:
        return ()

    def has_room_for(self, rqmt: Requirements) -> bool:
        return True

    def stop_engine(self) -> None:
        """There is nothing to let go of."""
