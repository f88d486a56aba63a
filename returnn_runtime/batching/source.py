"""The batches of each epoch of one open dataset, in whichever process it is."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from returnn_runtime.batching.batch import Batch, Padded
from returnn_runtime.batching.limits import BatchLimits
from returnn_runtime.batching.plan import Plan, plan_batches
from returnn_runtime.batching.shuffle import shuffled_plan, shuffled_stream
from returnn_runtime.batching.streamed import Tally, stream_batches
from returnn_runtime.datasets import Context, Selection, Shard
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.log import logger
from returnn_runtime.workers import Workers, take_turns

Reading = Generator[Padded, None, Tally]
Replay = Generator[Padded | None, None, Tally]
"""Has None for each batch that is passed over, so that a long replay is not taken for a worker that hangs."""


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make the batches by itself."""

    opener: Callable[[Context], NativeDataset]
    context: Context
    limits: BatchLimits
    keys: Sequence[str] | None

    def in_lanes(self, count: int) -> list["Recipe"]:
        return [replace(self, context=self.context.in_lane(Shard(seat, count))) for seat in range(count)]


class BatchSource:
    def __init__(self, recipe: Recipe, workers: Workers) -> None:
        self.recipe = recipe
        self.dataset = recipe.opener(replace(recipe.context, workers=workers))
        self.is_planned = self.dataset.is_planned and not recipe.limits.needs_sequences
        self.tally = Tally()

    def batches(self, epoch: int) -> Plan | Iterator[Batch]:
        selected, limits = self.dataset.select(epoch), self.recipe.limits
        size, own_seed = limits.shuffling
        seed = (self.recipe.context.seed if own_seed is None else own_seed) % 2**32
        random = np.random.default_rng([seed, self.dataset.random_seed_offset, self.recipe.context.part.index, epoch])
        if isinstance(selected, Selection) and not limits.needs_sequences:
            plan = plan_batches(selected, limits)
            self.tally = Tally(selected.count, plan.left_out)
            return shuffled_plan(plan, size, random) if size else plan
        self.tally = Tally()
        batches = stream_batches(selected, limits, epoch, tally=self.tally)
        return shuffled_stream(batches, size, random) if size else batches

    def read(self, epoch: int, skipped: int = 0) -> Replay:
        return (yield from read_in_turn([self], [self.batches(epoch)], skipped))

    def log_cache_usage(self) -> None:
        if usage := self.dataset.context.file_cache.take_usage():
            logger.info("File cache: %s", usage)

    def close(self) -> None:
        self.dataset.close()


def read_in_turn(sources: Sequence[BatchSource], epochs: Sequence[Iterable[Batch]], skipped: int) -> Replay:
    """The batches that `sources` gave, one of each in turn. Those that are `skipped` are not read."""
    try:
        batches = rising(take_turns(map(iter, epochs))) if epochs[1:] else epochs[0]
        if isinstance(batches, Plan):
            batches, skipped = batches[skipped:], 0
        rest = iter(batches)
        yield from (None for _ in islice(rest, skipped))
        yield from (batch.read(sources[0].recipe.keys) for batch in rest)
    finally:
        for source in sources:
            source.log_cache_usage()
    return sum((source.tally for source in sources), Tally())


class BatchLanes(ExitStack):
    """Several sources that each batch a shard of their own and take turns, as a torch DataLoader's workers do."""

    def __init__(self, recipes: Sequence[Recipe], workers: Workers) -> None:
        super().__init__()
        self._lanes = [(own, workers.host(seat, partial(BatchSource, own))) for seat, own in enumerate(recipes)]
        for _, replica in self._lanes:
            self.callback(replica.close)

    def read(self, epoch: int, skipped: int = 0) -> Replay:
        tallies: list[Tally] = []
        lanes = [replica.run(BatchSource.read, epoch, seed=own.context.seed_for(epoch)) for own, replica in self._lanes]
        batches = rising(take_turns(lanes, tallies.append))
        yield from (None for _ in islice(batches, skipped))
        yield from batches
        return sum(tallies, Tally())


def rising(batches: Iterable[Any]) -> Iterator[Any]:
    """Batches from several lanes, each with the highest progress so far."""
    highest = 0.0
    for batch in batches:
        highest = max(highest, batch.progress or 0.0)
        yield batch if batch.progress is None else replace(batch, progress=highest)
