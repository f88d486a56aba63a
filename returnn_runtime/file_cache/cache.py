"""The file cache: what is copied, and what is evicted to make room."""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from returnn_runtime.errors import DataError
from returnn_runtime.file_cache.entry import Entry, fingerprint, locked
from returnn_runtime.log import DETAIL, logger

SWITCH_VARIABLE = "MEROPE_FILE_CACHE"  # "off" has every file read where it is

_LAYOUT_VERSION = 1
_DAY = 24 * 60 * 60


@dataclass(frozen=True, kw_only=True)
class CacheOptions:
    """The config's `file_cache_opts`."""

    cache_directory: str = "$TMPDIR"
    max_bytes: int | None = None
    min_free_bytes: int = 256 << 20
    cleanup_files_always_older_than_days: float = 31.0
    cleanup_files_wanted_older_than_days: float = 1.0
    cleanup_disk_usage_wanted_free_ratio: float = 0.2
    cleanup_disk_usage_wanted_multiplier: float = 2.0
    num_tries: int = 3


class FileCache:
    """Local copies of files. Nothing is written until the first is asked for."""

    def __init__(self, options: CacheOptions | None = None) -> None:
        self.options = options or CacheOptions()
        self._has_warned = False

    @property
    def root(self) -> Path:
        directory = os.path.expandvars(os.path.expanduser(self.options.cache_directory))
        directory = directory.replace("$TMPDIR", tempfile.gettempdir()).replace("$USER", str(os.getuid()))
        return Path(directory, f"merope-file-cache-{os.getuid()}", f"v{_LAYOUT_VERSION}").absolute()

    @contextmanager
    def hold(self, source: str | os.PathLike[str]) -> Iterator[str]:
        """The path of a current copy of `source`, safe from eviction within the block; or `source` if none fits."""
        path = os.path.abspath(source)
        if not os.path.isfile(path):
            raise DataError(f"Cannot cache {path}: there is no such file.")
        with ExitStack() as holds:
            try:
                if os.environ.get(SWITCH_VARIABLE) != "off":
                    path = self._fetch(path, holds)
            except OSError as error:
                holds.close()
                self._warn(path, error)
            yield path

    def _fetch(self, source: str, holds: ExitStack) -> str:
        root = self._private_root()
        for _ in range(max(self.options.num_tries, 1)):
            holds.close()
            version = fingerprint(source)
            entry = Entry.of(root, source, version)
            with locked(root / "lock"):
                holds.enter_context(entry.held())
            with locked(entry.folder / "lock"):
                if entry.is_intact(source) or self._copy(source, version, entry):
                    return str(entry.copy_of(source))
        raise OSError("the file keeps changing")

    def _copy(self, source: str, version: str, entry: Entry) -> bool:
        size, started, copied = os.path.getsize(source), time.monotonic(), False
        entry.clear(source)
        try:
            with locked(self.root / "lock"):
                self._make_room(size)
                entry.reserve(size)
            copied = entry.fill(source, version)
        finally:
            if not copied:
                entry.clear(source)
        logger.log(DETAIL, "File cache: copied %s (%d bytes) in %.2f s", source, size, time.monotonic() - started)
        return copied

    def _make_room(self, size: int) -> None:
        """Evict, least recently used first: what is in the way, and what has long been idle on a filling disk."""
        options, disk = self.options, shutil.disk_usage(self.root)
        sizes = {entry: entry.size() for entry in (Entry(path) for path in self.root.iterdir() if path.is_dir())}
        idle = sorted((entry for entry in sizes if not entry.is_held()), key=Entry.last_use)
        needed = size + options.min_free_bytes - disk.free
        if options.max_bytes is not None:
            needed = max(needed, sum(sizes.values()) + size - options.max_bytes)
        if needed > sum(sizes[entry] for entry in idle):
            raise OSError(errno.ENOSPC, f"no room for {size} bytes")
        wanted = -disk.free + max(
            disk.total * options.cleanup_disk_usage_wanted_free_ratio,
            size * options.cleanup_disk_usage_wanted_multiplier,
        )
        freed = 0
        for entry in idle:
            days = (time.time() - entry.last_use()) / _DAY
            is_unwanted = freed < wanted and days > options.cleanup_files_wanted_older_than_days
            if freed < needed or is_unwanted or days > options.cleanup_files_always_older_than_days:
                entry.remove()
                freed += sizes[entry]

    def _private_root(self) -> Path:
        root = self.root
        root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # In a shared /tmp, someone else may have made this folder first.
        status = root.parent.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OSError(errno.EACCES, f"{root.parent} is not a private folder of this user")
        root.mkdir(exist_ok=True)
        return root

    def _warn(self, source: str, error: OSError) -> None:
        if not self._has_warned:
            logger.warning(
                "The file cache in %s cannot take %s: %s. Such files are read where they are. "
                'file_cache_opts["cache_directory"] chooses another disk.',
                self.root,
                source,
                error.strerror or error,
            )
        self._has_warned = True
