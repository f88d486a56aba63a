"""Finds the earlier job that a job is most likely a changed copy of."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Container, Iterator

from merope.insight.history import History, Known
from merope.insight.trees import Place, Tree, leaves, maker_of, text
from merope.workdir.lookup import class_of

Feature = tuple[Place, str]

# These keep the search linear in the number of jobs.
_MOST_SHARING = 30  # what more jobs have in common does not single one out
_MOST_UNPICKLED = 200  # of the jobs of one class that have no record


class Lineage:
    """Of one class, the same alias counts first, then the fewest differences, having left the graph, and recency."""

    def __init__(self, history: History, in_graph: Container[object]) -> None:
        self._history = history
        self._in_graph = in_graph
        self._families: dict[str, _Family] = {}
        self._found: dict[Known, Known | None] = {}

    def predecessor(self, known: Known) -> Known | None:
        # Without recursion, as a chain may be of any length.
        pending, entered = [known], set()
        while pending:
            job = pending[-1]
            if job not in entered and job not in self._found:
                entered.add(job)
                pending += [maker for _, _, maker in self._new_inputs(job)]
            elif pending.pop() not in self._found:
                self._found[job] = self._nearest(job)
        return self._found[known]

    def _family(self, job: Known) -> _Family:
        kind = class_of(job.directory.name)
        if kind not in self._families:
            self._families[kind] = _Family(self._history.of_class(kind))
        return self._families[kind]

    def _new_inputs(self, job: Known) -> Iterator[tuple[Place, Tree, Known]]:
        """Those that no earlier job of its class had, where there is a choice to make."""
        family = self._family(job)
        if len(family.members) > 1:
            for place, leaf in leaves(job.hashed or {}):
                is_new = (id := maker_of(leaf)) and not family.had((place, text(leaf)), before=job.started)
                if id and is_new and (maker := self._history.by_id(id)):
                    yield place, leaf, maker

    def _nearest(self, job: Known) -> Known | None:
        family = self._family(job)
        if not family.members or family.members[0].started >= job.started:
            return None
        # Among the scorings of a sweep, the right one has read the predecessor of this one's input.
        own = _features(job)
        for place, leaf, maker in self._new_inputs(job):
            if earlier := self._found.get(maker):
                own.add((place, text(leaf).replace(maker_of(leaf) or "", earlier.directory.name)))

        def remoteness(other: Known) -> tuple[bool, float, bool, float]:
            distance = math.inf if other.hashed is None else len(own ^ family.features_of(other))
            return set(job.aliases).isdisjoint(other.aliases), distance, other.job in self._in_graph, -other.started

        return min(family.shortlist(job, own), key=remoteness, default=None)


class _Family:
    """The jobs of one class that have been started, oldest first, and who has which value."""

    def __init__(self, members: list[Known]) -> None:
        self.members = sorted(members, key=lambda member: member.started)
        self._features: dict[Known, set[Feature]] = {}
        self._sharing: defaultdict[Feature | str, list[Known]] = defaultdict(list)
        self._is_indexed = False

    def features_of(self, member: Known) -> set[Feature]:
        if member not in self._features:
            self._features[member] = _features(member)
        return self._features[member]

    def had(self, feature: Feature, *, before: float) -> bool:
        return any(member.started < before for member in self._sharers(feature)[:1])

    def shortlist(self, job: Known, features: set[Feature]) -> list[Known]:
        def earlier(members: list[Known]) -> list[Known]:
            return members[: bisect.bisect_left(members, job.started, key=lambda member: member.started)]

        for keys in (job.aliases, features):
            groups = [earlier(self._sharers(key)) for key in keys]
            rare = [
                member for group in groups if keys is job.aliases or len(group) <= _MOST_SHARING for member in group
            ]
            if rare and (keys is job.aliases or len(self.members) > _MOST_SHARING):
                return list(dict.fromkeys(rare))
        return earlier(self.members)[-_MOST_SHARING:]

    def _sharers(self, key: Feature | str) -> list[Known]:
        if not self._is_indexed:
            self._is_indexed = True
            costly = set([each for each in self.members if not (each.job or each.record)][:-_MOST_UNPICKLED])
            for member in self.members:
                for each in (*member.aliases, *(() if member in costly else self.features_of(member))):
                    self._sharing[each].append(member)
        return self._sharing.get(key, [])


def _features(job: Known) -> set[Feature]:
    return {(place, text(leaf)) for place, leaf in leaves(job.hashed or {})}
