"""The file cache as its users see it: a path to read, whatever happens to the cache."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache.cached_file import CachedFile, map_leaves
from returnn_runtime.file_cache.holder import Hold
from returnn_runtime.file_cache.options import CacheOptions
from returnn_runtime.file_cache.prefetch import Prefetch
from returnn_runtime.file_cache.store import Store
from returnn_runtime.file_cache.usage import CacheUsage, Tally
from returnn_runtime.log import logger

SWITCH_VARIABLE = "MEROPE_FILE_CACHE"  # "off" has every file read where it is

_Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class CleanupResult:
    """The bytes that `FileCache.cleanup` freed, or why it did nothing."""

    freed: int = 0
    abort_reason: str | None = None


@dataclass
class _ProcessState:
    """What a forked child must not take over from its parent."""

    tally: Tally = field(default_factory=Tally)
    stores: dict[Path, Store] = field(default_factory=dict)
    lent: dict[str, list[Hold]] = field(default_factory=dict)
    has_warned: bool = False
    mutex: threading.Lock = field(default_factory=threading.Lock)


class FileCache:
    """Local copies of files. Nothing is written until the first is asked for. Keywords replace single `options`."""

    def __init__(self, options: CacheOptions | None = None, **changes: Any) -> None:
        known = [option.name for option in fields(CacheOptions)]
        if unknown := [name for name in changes if name not in known]:
            raise ConfigError(f'FileCache has no option "{unknown[0]}". The options are: {", ".join(known)}.')
        self.options = replace(options or CacheOptions(), **changes)
        self._states: dict[int, _ProcessState] = {}

    def __reduce__(self) -> tuple[type["FileCache"], tuple[CacheOptions]]:
        return type(self), (self.options,)

    @property
    def root(self) -> Path:
        return self.options.root()

    @contextmanager
    def hold(self, source: _Path) -> Iterator[str]:
        """The path of a current copy of `source`, safe from eviction within the block; or `source` if none fits."""
        hold = self._take(source)
        try:
            yield hold.path
        finally:
            hold.release()

    def prefetch(self, sources: Iterable[_Path]) -> Prefetch:
        """Copy `sources` in the background, in order, and hold them until the result is closed."""
        return Prefetch(self._store(), list(dict.fromkeys(os.path.abspath(source) for source in _several(sources))))

    def take_usage(self) -> CacheUsage:
        """What this object has done in this process since the last call."""
        return self._state.tally.take()

    def add_usage(self, usage: CacheUsage) -> None:
        """Count what a worker has done."""
        self._state.tally.add(usage)

    # The rest of the public methods are RETURNN's.

    @property
    def cache_directory(self) -> str:
        return str(self.options.directory())

    def get_file(self, src_filename: _Path) -> str:
        """Like `hold`, but until `release_files` is given the result as often as it was returned."""
        hold, state = self._take(src_filename), self._state
        with state.mutex:
            lent = state.lent.setdefault(hold.path, [])
            if lent:  # one hold on disk serves them all, however often a loop asks
                hold.release()
            lent.append(Hold(hold.path) if lent else hold)
        return hold.path

    def release_files(self, filenames: _Path | Iterable[_Path]) -> None:
        state = self._state
        for path in map(str, _several(filenames)):
            with state.mutex:
                if lent := state.lent.get(path):
                    lent.pop().release()
                    if not lent:
                        del state.lent[path]

    def handle_cached_files_in_config(self, config: Any) -> tuple[Any, list[str]]:
        """`config` with each `CachedFile` replaced by the result of `get_file`, and the list of those results."""
        paths: list[str] = []

        def resolve(leaf: Any) -> Any:
            if not isinstance(leaf, CachedFile):
                return leaf
            paths.append(self.get_file(leaf.filename))
            return paths[-1]

        try:
            return map_leaves(config, resolve), paths
        except BaseException:
            self.release_files(paths)
            raise

    def cleanup(self, *, need_at_least_free_space_size: int = 0) -> CleanupResult:
        """Evict now what is old or beyond the limits. OSError if the room that is asked for cannot be made."""
        if (store := self._store()) is None:
            return CleanupResult(abort_reason="the cache is switched off")
        if not self.root.exists():
            return CleanupResult(abort_reason="the cache's folder does not exist")
        try:
            return CleanupResult(freed=store.clean(need_at_least_free_space_size))
        except OSError as error:
            if need_at_least_free_space_size:
                raise
            return CleanupResult(abort_reason=error.strerror)

    @property
    def _state(self) -> _ProcessState:
        return self._states.get(os.getpid()) or self._states.setdefault(os.getpid(), _ProcessState())

    def _store(self) -> Store | None:
        if os.environ.get(SWITCH_VARIABLE) == "off":
            return None
        state, root = self._state, self.root
        return state.stores.get(root) or state.stores.setdefault(root, Store(root, self.options, state.tally))

    def _take(self, source: _Path) -> Hold:
        path, started = os.path.abspath(source), time.monotonic()
        if not os.path.isfile(path):
            raise DataError(f"Cannot cache {path}: there is no such file.")
        if (store := self._store()) is None:
            return Hold(path)
        try:
            hold, is_new = store.fetch(path, threading.Event())
            usage = CacheUsage(hits=int(not is_new))
        except OSError as error:
            self._warn(path, error)
            hold, usage = Hold(path), CacheUsage(reads_in_place=1)
        self._state.tally.add(replace(usage, waited_seconds=time.monotonic() - started))
        return hold

    def _warn(self, source: str, error: OSError) -> None:
        state = self._state
        with state.mutex:
            has_warned, state.has_warned = state.has_warned, True
        if not has_warned:
            logger.warning(
                "The file cache in %s cannot take %s: %s. Such files are read where they are. "
                'file_cache_opts["cache_directory"] chooses another disk.',
                self.root,
                source,
                error.strerror or error,
            )


def _several(paths: _Path | Iterable[_Path]) -> Iterable[_Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
