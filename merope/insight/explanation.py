"""Why a job has the id that it has: what differs from another job, followed through its inputs."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from merope.insight.changes import Change, changes_between
from merope.insight.history import History, Known
from merope.workdir.lookup import class_of

Pair = tuple[Known, Known]  # a job after its earlier counterpart


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A job that differs from its counterpart in more than where its inputs come from."""

    chain: list[str]  # the names from the job that was asked about down to this one
    id: str
    earlier_id: str
    changes: list[Change]
    is_rough: bool  # only the text of the arguments was at hand, unhashed ones included


@dataclass(frozen=True, kw_only=True)
class Explanation:
    name: str
    id: str
    earlier_name: str | None
    earlier_id: str | None
    has_lost_its_directory: bool  # it has run under this very id
    causes: list[Cause]


def explain(history: History, earlier: Known | None, job: Known) -> Explanation:
    return Explanation(
        name=job.name,
        id=job.directory.name,
        earlier_name=earlier.name if earlier else None,
        earlier_id=earlier.directory.name if earlier else None,
        has_lost_its_directory=has_lost_its_directory(job),
        causes=_causes(history, earlier, job) if earlier and earlier is not job else [],
    )


def has_lost_its_directory(job: Known) -> bool:
    return job.record is not None and not job.directory.is_begun()


def compare(old: Known, new: Known) -> list[Change]:
    before, after = (class_of(job.directory.name).replace("/", ".") for job in (old, new))
    moved = [Change("(class)", before, after)] if before != after else []
    if old.hashed is None or new.hashed is None:
        return moved + changes_between(old.printed, new.printed)
    return moved + changes_between(old.hashed, new.hashed)


def _causes(history: History, earlier: Known, job: Known) -> list[Cause]:
    causes = []
    user: dict[Pair, Pair | None] = {(earlier, job): None}
    pending = deque(user)
    while pending:
        old, new = pair = pending.popleft()
        own, is_followed = [], False
        for change in compare(old, new):
            before, after = map(history.by_id, change.makers) if change.makers else (None, None)
            if not (before and after):
                own.append(change)
                continue
            is_followed = True
            if (before, after) not in user:
                user[before, after] = pair
                pending.append((before, after))
        if own or not is_followed:
            cause = Cause(
                chain=[job.name for _, job in _way_to(pair, user)],
                id=new.directory.name,
                earlier_id=old.directory.name,
                changes=own,
                is_rough=old.hashed is None or new.hashed is None,
            )
            causes.append(cause)
    return causes


def _way_to(pair: Pair, user: dict[Pair, Pair | None]) -> list[Pair]:
    way = [pair]
    while above := user[way[-1]]:
        way.append(above)
    return way[::-1]
