"""Finds the earlier job that a job is most likely a changed copy of."""

from __future__ import annotations

import bisect
import functools
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from operator import attrgetter

from merope.insight.history import History, Known
from merope.insight.trees import Tree
from merope.workdir.lookup import class_of

Feature = tuple[str, type, object]  # a place among the hashed arguments, and what stands there

# These keep the search linear in the number of jobs.
_MOST_SHARING = 30  # what more jobs have in common does not single one out
_MOST_UNPICKLED = 200  # of the jobs of one class that have no record

_ONE_VALUE = 2  # the distance that one changed value makes
_STARTED = attrgetter("started")


class Lineage:
    """Of one class, the same alias counts first, then the fewest differences, having left the graph, and recency."""

    def __init__(self, history: History, in_graph: Container[object]) -> None:
        self._history = history
        self._in_graph = in_graph
        self._families: dict[str, list[_Family]] = {}
        self._found: dict[Known, Known | None] = {}

    def predecessor(self, known: Known) -> Known | None:
        # Without recursion, as a chain may be of any length.
        pending, entered = [known], set()
        while pending:
            job = pending[-1]
            if job in self._found:
                pending.pop()
            elif job in entered:
                self._found[job] = self._nearest(job)
            elif linked := self._history.linked_in_place_of(job):
                self._found[job] = linked
            else:
                entered.add(job)
                pending += [maker for _, maker in self._new_inputs(job)]
        return self._found[known]

    def _searched(self, job: Known) -> list[_Family]:
        """First those that have left the graph. They are few, and most often hold the answer."""
        if (kind := class_of(job.directory.name)) not in self._families:
            members = self._history.forerunners(kind)
            gone = [member for member in members if member.job not in self._in_graph]
            self._families[kind] = [_Family(group) for group in (gone, set(members).difference(gone)) if group]
        return self._families[kind]

    def _new_inputs(self, job: Known) -> Iterator[tuple[Feature, Known]]:
        """Those that its likely predecessors did not have, each with its maker."""
        if families := self._searched(job):
            for feature in _features(job):
                place, _, id = feature
                is_job = place.endswith(("/creator", "/$text")) and isinstance(id, str) and "/" in id
                maker = self._history.by_id(str(id)) if is_job else None
                if maker and not families[0].had(feature, before=job.started):
                    yield feature, maker

    def _nearest(self, job: Known) -> Known | None:
        # Among the scorings of a sweep, the right one has read the predecessor of this one's input.
        own = _features(job) if self._searched(job) else set()
        for feature, maker in self._new_inputs(job):
            if earlier := self._found.get(maker):
                own = own - {feature} | {(feature[0], str, earlier.directory.name)}

        def remoteness(other: Known) -> tuple[bool, float, bool, float]:
            distance = math.inf if other.hashed is None else len(own ^ _features(other))
            return set(job.aliases).isdisjoint(other.aliases), distance, other.job in self._in_graph, -other.started

        candidates: dict[Known, tuple[bool, float, bool, float]] = {}
        for family in self._searched(job):
            candidates |= {other: remoteness(other) for other in family.shortlist(job, own)}
            if any(
                not has_other_name or distance <= _ONE_VALUE for has_other_name, distance, *_ in candidates.values()
            ):
                break
        return min(candidates, key=candidates.__getitem__, default=None)


class _Family:
    """Jobs of one class that have been started, and who has which value."""

    def __init__(self, members: Iterable[Known]) -> None:
        self._unsorted = members

    def had(self, feature: Feature, *, before: float) -> bool:
        return feature in self._sharing and self._sharing[feature][0].started < before

    def shortlist(self, job: Known, features: set[Feature]) -> Iterable[Known]:
        def earlier(members: list[Known]) -> list[Known]:
            end = bisect.bisect_left(members, job.started, key=_STARTED)
            return members[max(0, end - _MOST_SHARING) : end]

        if named := [member for alias in job.aliases for member in earlier(self._sharing.get(alias, []))]:
            return named
        groups = sorted((self._sharing[each] for each in features if each in self._sharing), key=len)
        rare = [group for group in groups if len(group) <= _MOST_SHARING]
        if len(self._members) <= _MOST_SHARING:
            rare = [self._members]
        found = {member for group in rare for member in earlier(group)}
        return found or next(filter(None, map(earlier, (*groups, self._members))), [])

    @functools.cached_property
    def _members(self) -> list[Known]:
        return sorted(self._unsorted, key=_STARTED)

    @functools.cached_property
    def _sharing(self) -> dict[Feature | str, list[Known]]:
        """By feature and by alias, oldest first."""
        costly = set([each for each in self._members if not (each.job or each.record)][:-_MOST_UNPICKLED])
        found: defaultdict[Feature | str, list[Known]] = defaultdict(list)
        for member in self._members:
            for key in (*member.aliases, *(() if member in costly else _features(member))):
                found[key].append(member)
        return dict(found)


def _features(job: Known) -> set[Feature]:
    found: set[Feature] = set()
    pending: list[tuple[str, Tree]] = [("", job.hashed or {})]
    for place, tree in pending:
        for key, part in tree.items() if type(tree) is dict else enumerate(tree):
            if (kind := type(part)) is dict or kind is list:
                pending.append((f"{place}/{key}", part))
            else:
                found.add((f"{place}/{key}", kind, part))
    return found
