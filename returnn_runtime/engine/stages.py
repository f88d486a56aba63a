"""Staged training: the config's `get_epoch_config` overrides settings, epoch by epoch."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from returnn_runtime.config import call_user, read_options
from returnn_runtime.config.keys import UNSUPPORTED
from returnn_runtime.config.nested import are_same
from returnn_runtime.config.options import option_keys
from returnn_runtime.config.process import ProcessOptions
from returnn_runtime.engine.inputs import Input
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.engine.options import RunOptions, StepOptions, TrainOptions
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache.cached_file import map_leaves
from returnn_runtime.log import logger
from returnn_runtime.training.schedule import ScheduleOptions

Opener = Callable[[TrainOptions], AbstractContextManager[Mapping[str, Input]]]

_FIXED = {"extern_data", "default_float_dtype", "file_cache_opts", *UNSUPPORTED}.union(
    *map(option_keys, (ModelOptions, ProcessOptions, RunOptions, ScheduleOptions))
) - {"learning_rate"}
_NOT_ABOUT_DATA = {"learning_rate", *option_keys(StepOptions)}
_ABSENT = object()


class Stages(ExitStack):
    """Keeps `settings`, which are also the config's globals, and the open datasets as the current epoch has them."""

    options: TrainOptions
    inputs: Mapping[str, Input]

    def __init__(
        self, settings: MutableMapping[str, Any], open_inputs: Opener, adjust: Callable[[TrainOptions], TrainOptions]
    ) -> None:
        super().__init__()
        self._settings, self._open_inputs, self._adjust = settings, open_inputs, adjust
        self._function = read_options(RunOptions, settings).get_epoch_config
        self._replaced: dict[str, Any] = {}
        self._overrides: dict[str, Any] = {}
        self._epoch: int | None = None
        self._datasets = self.enter_context(ExitStack())
        self.callback(self._undo)
        self.first = self._options_for(1)
        self.schedule = read_options(ScheduleOptions, settings)
        for epoch in range(2, self.first.model.storage.num_epochs + 1) if self._function else ():
            self._options_for(epoch)  # so that a mistake does not wait for its epoch

    @property
    def rate(self) -> float | None:
        """The epoch's learning rate, if the stage sets it."""
        return self.options.schedule.learning_rate if "learning_rate" in self._overrides else None

    def enter(self, epoch: int) -> set[str]:
        """Returns the keys that differ from the epoch that was entered before."""
        if epoch == self._epoch:  # asked again, a function may give new lambdas, which would reopen the datasets
            return set()
        is_first, self._epoch = self._epoch is None, epoch
        self._undo()
        before, overrides = self._overrides, self._overrides_for(epoch)
        keys = {*overrides, *before}
        changed = {key for key in keys if not are_same(overrides.get(key, _ABSENT), before.get(key, _ABSENT))}
        self._apply(overrides)
        self._overrides = map_leaves(overrides, lambda leaf: leaf)  # the function may change one dict each time
        if changed:
            logger.info("From epoch %d on, get_epoch_config changes %s.", epoch, ", ".join(sorted(changed)))
        if is_first or changed:
            self.options = self._adjust(read_options(TrainOptions, self._settings))
        # Also for a key that is no option: a dataset's function may read it, in a worker that has a copy.
        if is_first or changed - _NOT_ABOUT_DATA:
            self._datasets.close()
            self.inputs = self._datasets.enter_context(self._open_inputs(self.options))
        return changed

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """A block with the config's own values, for what must not depend on the epoch at which a run begins."""
        overrides = {key: self._settings[key] for key in self._replaced}
        self._undo()
        try:
            yield
        finally:
            self._apply(overrides)

    def _apply(self, overrides: Mapping[str, Any]) -> None:
        self._replaced = {key: self._settings.get(key, _ABSENT) for key in overrides}
        self._settings.update(overrides)

    def _undo(self) -> None:
        while self._replaced:
            key, value = self._replaced.popitem()
            if value is _ABSENT:
                del self._settings[key]
            else:
                self._settings[key] = value

    def _options_for(self, epoch: int) -> TrainOptions:
        overrides = self._overrides_for(epoch)
        try:
            options = read_options(TrainOptions, {**self._settings, **overrides})
            options.data.limits(train=True)
        except ConfigError as error:
            raise ConfigError(f"With get_epoch_config for epoch {epoch}: {error}") if overrides else error from None
        return self._adjust(options)

    def _overrides_for(self, epoch: int) -> dict[str, Any]:
        overrides = (call_user(self._function, epoch=epoch) if self._function else None) or {}
        if not isinstance(overrides, Mapping):
            raise ConfigError(f"get_epoch_config must return a dict or None, but returned {overrides!r:.100}.")
        for key in overrides:
            if key in _FIXED or (key not in self._settings and key not in option_keys(TrainOptions)):
                reason = "cannot change during a training" if key in _FIXED else "is no option, nor set in the config"
                raise ConfigError(f"get_epoch_config gives {key!r} for epoch {epoch}, which {reason}.")
        return dict(overrides)
