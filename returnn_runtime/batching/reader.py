"""Where a dataset's batches are read. They are the same in each place.

A planned epoch runs no user's code once it is planned, so a thread reads it. A stream does, and draws from the global
random generators, so the lead worker reads it; or, where there is none, the caller's own thread.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from operator import methodcaller

from returnn_runtime.batching.ahead import Ahead
from returnn_runtime.batching.batch import Padded
from returnn_runtime.batching.plan import Plan
from returnn_runtime.batching.source import BatchLanes, BatchSource, Reading, Recipe, Replay, read_in_turn
from returnn_runtime.batching.streamed import Tally
from returnn_runtime.workers import OwnRandomState, Replica, Workers
from returnn_runtime.workers.lanes import LocalReplica

Prepare = Callable[[Padded], Padded]

_BATCHES_AHEAD = 4


class Reader:
    """Opens the dataset here, once for each of `recipes`. With `is_borrowed` it stays here, and is not closed."""

    def __init__(self, recipes: Sequence[Recipe], workers: Workers, prepare: Prepare, *, is_borrowed: bool) -> None:
        self._recipes, self._workers, self._prepare, self._is_borrowed = recipes, workers, prepare, is_borrowed
        self._open = ExitStack()
        self._replica: Replica | None = None
        self._ahead: Ahead[Padded] | None = None
        self.sources: list[BatchSource] = []

    def open(self) -> None:
        for recipe in self._recipes:
            with OwnRandomState("open"):
                self.sources.append(BatchSource(recipe, Workers() if self._workers.has_lead else self._workers))
            if not self._is_borrowed:
                self._open.callback(self.sources[-1].close)
            if not self.sources[-1].is_planned:
                return  # the others are opened where they are read

    def settle(self) -> None:
        """Sends a stream to its place, so that it does not stay open twice."""
        if not all(source.is_planned for source in self.sources):
            self._replica = self._hosted()

    def read(self, epoch: int, skipped: int) -> Reading:
        self._stop()
        if not self._replica and (plans := self._plans(epoch)):
            return self._in_thread(read_in_turn(self.sources, plans, skipped))
        self._replica = self._replica or self._hosted()
        lane = self._replica.run(methodcaller("read", epoch, skipped), seed=self._recipes[0].context.seed_for(epoch))
        return _prepared(lane, self._prepare) if isinstance(self._replica, LocalReplica) else self._in_thread(lane)

    def close(self) -> None:
        if self._ahead:
            self._ahead.stop()
        if self._replica:
            self._replica.close()  # first, which ends the thread's wait for it
        self._stop()
        self._open.close()

    def _plans(self, epoch: int) -> list[Plan] | None:
        """None if this epoch is a stream after all, as it can be where a function chooses each epoch's dataset."""
        plans = []
        for source in self.sources:
            with OwnRandomState(source.recipe.context.seed_for(epoch)):
                if not isinstance(plan := source.batches(epoch), Plan):
                    return None
            plans.append(plan)
        return plans

    def _hosted(self) -> Replica:
        first, *others = self._recipes
        if self._is_borrowed or not (others or self._workers.has_lead):
            [source], self.sources = self.sources, []
            return _Resident(source)
        self.sources = []
        self._open.close()
        opener = partial(BatchLanes, self._recipes) if others else partial(BatchSource, first)
        return self._workers.host(0, opener) if self._workers.has_lead else self._workers.host_here(opener)

    def _in_thread(self, replay: Replay) -> Reading:
        self._ahead = Ahead(_prepared(replay, self._prepare), _BATCHES_AHEAD)
        return self._ahead.items()

    def _stop(self) -> None:
        """The next epoch may close the files that the thread reads."""
        if self._ahead:
            self._ahead.close()


def _prepared(replay: Replay, prepare: Prepare) -> Reading:
    with closing(replay):
        while True:
            try:
                batch = next(replay)
            except StopIteration as end:
                tally: Tally = end.value
                return tally
            if batch is not None:
                yield prepare(batch)


class _Resident(LocalReplica):
    """A source that is open already, and is closed by whoever opened it."""

    def __init__(self, source: BatchSource) -> None:
        super().__init__(lambda: source)

    def close(self) -> None:
        pass
