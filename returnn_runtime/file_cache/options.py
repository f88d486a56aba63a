"""Where the cache is, and how much it may keep."""

import os
import tempfile
from collections import ChainMap
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from string import Template

from returnn_runtime.errors import ConfigError

_LAYOUT_VERSION = 1
_LEAST = {"cleanup_disk_usage_wanted_multiplier": 1, "num_tries": 1, "max_stall_seconds": 0.1}


@dataclass(frozen=True, kw_only=True)
class CacheOptions:
    """The config's `file_cache_opts`."""

    cache_directory: str = "$TMPDIR"
    max_bytes: int | None = None
    min_free_bytes: int = 256 << 20
    max_stall_seconds: float = 30.0
    cleanup_files_always_older_than_days: float = 31.0
    cleanup_files_wanted_older_than_days: float = 1.0
    cleanup_disk_usage_wanted_free_ratio: float = 0.2
    cleanup_disk_usage_wanted_multiplier: float = 2.0
    num_tries: int = 3

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), _LEAST.get(field.name, 0)
            if field.type is str:
                is_valid, expected = isinstance(value, str | os.PathLike), "a path"
            else:
                is_valid = value is field.default or (isinstance(value, Real) and float(value) >= least)
                expected = f"a number of at least {least}"
            if not is_valid:
                raise ConfigError(f'file_cache_opts["{field.name}"] is {value!r}, but must be {expected}.')

    def directory(self) -> Path:
        """`cache_directory`, with the present values of its variables."""
        variables = ChainMap(os.environ, {"TMPDIR": tempfile.gettempdir(), "USER": str(os.getuid())})
        try:
            return Path(os.path.abspath(Template(os.path.expanduser(self.cache_directory)).substitute(variables)))
        except (KeyError, ValueError) as error:
            cause = f"${error.args[0]} is not set" if isinstance(error, KeyError) else "a $ in it starts no name"
            raise ConfigError(
                f'file_cache_opts["cache_directory"] is {self.cache_directory!r}, but {cause}. '
                "Name a variable of the environment, or write $$ for a plain $."
            ) from None

    def root(self) -> Path:
        return self.directory() / f"merope-file-cache-{os.getuid()}" / f"v{_LAYOUT_VERSION}"
