"""What a dataset inherits from its process and from the datasets around it."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

from returnn_runtime.cache_manager import configured_file_cache
from returnn_runtime.config import get_global_config
from returnn_runtime.datasets.ordering import WHOLE, Shard
from returnn_runtime.file_cache import CachedFile, FileCache
from returnn_runtime.file_cache.cached_file import localize, map_leaves
from returnn_runtime.workers import Workers

_SEED_STEP_PER_RANK = 16127


@dataclass(frozen=True, kw_only=True)
class Context:
    """Ranks either see all data under seeds of their own, or, once `split_over_ranks`, a shard under the same seed."""

    file_cache: FileCache = field(default_factory=configured_file_cache)
    makes_copies: bool = True
    workers: Workers = field(default_factory=Workers)
    rank: Shard = WHOLE
    seed: int = 0
    """For what RETURNN leaves to chance: the global generators that users' functions may draw from."""
    seed_offset: int = 0
    varies_by_rank: bool = True
    shard: Shard = WHOLE
    lane: Shard = WHOLE
    """Divides the shard once more, among workers."""
    deals_to_lanes: bool = False
    """Whether lanes take a sequence each in turn, and not a stretch of the order."""

    @classmethod
    def of_process(cls) -> Self:
        """As the running config and the environment say."""
        if (config := get_global_config(raise_exception=False)) is None:
            return cls()
        rank = WHOLE
        if config.typed_value("torch_distributed") is not None:
            rank = Shard(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        return cls(rank=rank, seed_offset=config.int("dataset_random_seed_offset", 0) or 0).with_environment()

    def with_environment(self) -> Self:
        offset = os.environ.get("RETURNN_RANDOM_SEED_OFFSET")
        return self if offset is None else self.with_seed_offset(int(offset))

    @property
    def random_seed_offset(self) -> int:
        return self.seed_offset + _SEED_STEP_PER_RANK * self.rank.index * self.varies_by_rank

    @property
    def part(self) -> Shard:
        return self.shard.divided(self.lane)

    def seed_for(self, epoch: int) -> tuple[object, ...]:
        return self.seed, self.random_seed_offset, self.part, epoch

    def with_seed_offset(self, offset: int) -> Self:
        return replace(self, seed_offset=offset, varies_by_rank=False)

    def with_shard(self, shard: Shard) -> Self:
        """Whoever names a shard has divided the data among the ranks already."""
        return replace(self, shard=shard, rank=WHOLE if shard.count > 1 else self.rank)

    def split_over_ranks(self) -> Self:
        """Doing this twice, at any depth, divides the data once."""
        return replace(self, shard=self.rank.divided(self.shard), rank=WHOLE)

    def in_lane(self, lane: Shard) -> Self:
        return replace(self, lane=self.lane.divided(lane))

    def undivided(self) -> Self:
        """For what is inside a dataset that takes its part by itself."""
        return replace(self, shard=WHOLE, lane=WHOLE)

    def localize(self, value: Any, holds: ExitStack) -> Any:
        """`value` with a path to read for each `CachedFile` in it, good until `holds` is closed."""
        if self.makes_copies:
            return localize(value, self.file_cache, holds)
        return map_leaves(value, lambda leaf: source_of(leaf) if isinstance(leaf, CachedFile) else leaf)


def source_of(file: Any) -> str:
    """The path that the user wrote, for messages."""
    path: str = os.fspath(file.filename if isinstance(file, CachedFile) else file)
    return path
