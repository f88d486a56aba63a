"""The file cache under RETURNN's names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from small_cache import cache_fixture, cached, use  # noqa: F401

from returnn_runtime.cache_manager import cf, configured_file_cache
from returnn_runtime.config import Config, as_global_config
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, FileCache
from returnn_runtime.upstream import COMPAT_ROOT

USERS_CODE = """
import collections, json, os
from returnn.config import Config
from returnn.util.file_cache import CachedFile, FileCache, get_instance

options = dict(
    cache_directory="$PLACE/a$$b",
    cleanup_files_always_older_than_days=0,
    cleanup_files_wanted_older_than_days=1 / 1440,
    cleanup_disk_usage_wanted_free_ratio=0.1,
    cleanup_disk_usage_wanted_multiplier=1.5,
    num_tries=2,
)
unused = FileCache(**options)
seen = [os.path.relpath(unused.cache_directory), unused.cleanup().freed, bool(unused.cleanup().abort_reason)]
cache = get_instance(Config({"file_cache_opts": options}))
a, b = (CachedFile(os.path.abspath(name)) for name in "ab")
Pair = collections.namedtuple("Pair", "first second")
config, files = cache.handle_cached_files_in_config({"files": [a, "c"], "pair": Pair(1, b)})
assert files == [config["files"][0], config["pair"].second]
assert cache.get_file(src_filename=a.filename) == files[0]
seen += [[os.path.relpath(file).split("/")[0], os.path.basename(file), open(file).read()] for file in files]
cache.release_files(files[0])
cache.release_files(filenames=files)
print(json.dumps([*seen, os.path.relpath(cache.cache_directory), config["files"][1]]))
"""


def test_users_code_sees_what_it_sees_under_returnn(cache, real_returnn):
    def run(root):
        overrides = json.dumps({"cache_directory": os.path.abspath("local")})
        env = os.environ | {"PYTHONPATH": str(root), "PLACE": os.getcwd(), "RETURNN_FILE_CACHE_OPTS": overrides}
        return json.loads(subprocess.check_output([sys.executable, "-c", USERS_CODE], env=env).splitlines()[-1])

    assert run(real_returnn) == run(COMPAT_ROOT)
    assert len(list(Path("local").glob("merope-*/v1/*/file/*"))) == 2


def test_a_file_is_held_until_released_as_often_as_it_was_got(cache):
    paths = [cache.get_file("a"), cache.get_file("a")]
    for expected in ("ac", "bc"):
        cache.release_files(paths.pop())
        for name in "dbc":
            use(cache, name)
        assert cached(cache) == expected


def test_a_config_with_a_missing_file_holds_nothing(cache):
    with pytest.raises(DataError, match="absent"):
        cache.handle_cached_files_in_config([CachedFile("a"), CachedFile("absent")])
    for name in "bc":
        use(cache, name)
    assert cached(cache) == "bc"


def test_cleanup_frees_what_is_old_in_the_way_or_beyond_the_limit(cache):
    with cache.hold("a"):
        use(cache, "b")
        assert cache.cleanup().freed == 0
        with pytest.raises(OSError, match="no room"):
            cache.cleanup(need_at_least_free_space_size=1500)
        assert cache.cleanup(need_at_least_free_space_size=500).freed == 1000
        for changes in ({"max_bytes": 0}, {"cleanup_files_always_older_than_days": 0}):
            use(cache, "b")
            assert FileCache(cache.options, **changes).cleanup().freed == 1000
    assert cached(cache) == "a"


def test_cf_uses_the_configs_cache_and_holds_on(cache):
    with as_global_config(Config({"file_cache_opts": {"cache_directory": os.path.abspath("cache")}})):
        assert Path(cf("a")).is_relative_to(cache.root)
    for name in "bcd":
        use(cache, name)
    assert cached(cache) == "ad"


@pytest.mark.parametrize("text", ["max_bytes=1", "[1]", '{"max_byte": 1}', '{"max_bytes": "1G"}'])
def test_bad_options_in_the_environment_are_named(monkeypatch, text):
    monkeypatch.setenv("RETURNN_FILE_CACHE_OPTS", text)
    with pytest.raises(ConfigError, match="RETURNN_FILE_CACHE_OPTS"):
        configured_file_cache()
