"""A task's datasets: opened with the config's defaults, checked, and cut into batches."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from returnn_runtime.batching import BatchLimits, Loader, Padded, Workers
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.datasets import Context
from returnn_runtime.datasets.factory import open_longest_first, open_native, resolve
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.distributed.team import Team
from returnn_runtime.engine.options import DataOptions
from returnn_runtime.log import logger
from returnn_runtime.workers import OwnRandomState

_LIMITS_BY_KEY = ("batch_size", "min_seq_length", "max_seq_length")


class Input(Protocol):
    def epoch(self, number: int) -> Iterator[Padded]: ...

    def state_dict(self) -> dict[str, int]: ...

    def load_state_dict(self, state: Mapping[str, int]) -> None: ...


@dataclass(frozen=True)
class Wanted:
    """A dataset of the config. `is_top_level` is for `train`, `dev` and `eval`, which have default orderings."""

    name: str
    spec: Any
    is_top_level: bool
    is_for_training: bool = False
    longest_first: bool = False


class Inputs(ExitStack):
    """Opens datasets that fit `extern_data`. They share one set of workers, and are closed with this."""

    def __init__(
        self, options: DataOptions, extern_data: ExternData, seed: int, workers: Workers, team: Team | None = None
    ) -> None:
        super().__init__()
        self._options, self.extern_data, self._seed = options, extern_data, seed
        self._team = team or Team()
        self._workers = self.enter_context(workers)

    def open(self, wanted: Wanted, *, any_size: Collection[str] = ()) -> Loader:
        """Keys in `any_size` may differ in size from `extern_data`."""
        options, limits = self._options, self._options.limits(train=wanted.is_for_training)
        with OwnRandomState("open"):
            spec = resolve(wanted.spec, f"dataset {wanted.name!r}")
        if wanted.is_top_level and isinstance(wanted.spec, dict) and spec.get("seq_ordering", "") is None:
            spec = spec | {"seq_ordering": options.batching}  # as in RETURNN, also for dev
        opener = open_longest_first if wanted.longest_first else open_native
        offset, deals = options.dataset_random_seed_offset, options.dialect.deals_to_lanes
        context = Context(seed_offset=offset, deals_to_lanes=deals).with_environment()
        loader = Loader(
            spec,
            limits,
            keys=self.extern_data.keys,
            workers=self._workers,
            context=self._team.context(context, is_for_training=wanted.is_for_training),
            lanes=options.loading.lanes,
            seed=self._seed,
            prepare=self.extern_data.stage,
            opener=partial(opener, **self._defaults(wanted)),
            check=partial(self.check, limits=limits, any_size=any_size),
        )
        return self.enter_context(loader)

    def _defaults(self, wanted: Wanted) -> dict[str, Any]:
        defaults = {"name": wanted.name}
        if wanted.is_top_level and wanted.name != "train":
            defaults["seq_ordering"] = "sorted"
        elif wanted.is_top_level and isinstance(wanted.spec, dict) and self._options.batching:
            defaults["seq_ordering"] = self._options.batching
        return defaults

    def check(self, dataset: NativeDataset, limits: BatchLimits, any_size: Collection[str]) -> None:
        self.extern_data.check(dataset, any_size=any_size)
        keys = dataset.get_data_keys()
        limits.chunks([key for key in keys if dataset.specs[key].shape])
        for option in _LIMITS_BY_KEY:
            limit = getattr(limits, option)
            for key in sorted(limit.keys() - keys) if isinstance(limit, dict) else ():
                logger.warning('config["%s"]["%s"] limits nothing in %s, which has %s.', option, key, dataset, keys)
