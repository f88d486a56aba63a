"""The file cache, with real files and processes."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from returnn_runtime.cache_manager import cf
from returnn_runtime.config import Config, as_global_config
from returnn_runtime.errors import DataError
from returnn_runtime.file_cache import CacheOptions, FileCache

PRELUDE = """
import os, random, shutil, sys, time
from returnn_runtime.file_cache import *
cache = FileCache(CacheOptions(cache_directory="cache", max_bytes=2000))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Has room for two of the files a, b, c and d."""
    monkeypatch.chdir(tmp_path)
    for name in "abcd":
        Path(name).write_text(name * 1000)
    return FileCache(CacheOptions(cache_directory="cache", max_bytes=2000))


@pytest.fixture
def spawn():
    with ExitStack() as stack:

        def start(code):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", PRELUDE + code], stdout=-1))
            stack.callback(process.kill)
            return process

        yield start


def use(cache, name):
    with cache.hold(name) as path:
        assert Path(path).read_text() == Path(name).read_text()
        return Path(path)


def cached(cache):
    return "".join(sorted(path.name for path in cache.root.glob("*/file/*")))


def test_a_file_is_copied_once_into_a_private_versioned_folder(cache):
    first = use(cache, "a").stat()
    assert use(cache, "a").stat().st_ctime_ns == first.st_ctime_ns
    assert cached(cache) == "a"
    assert (cache.root.name, cache.root.parent.stat().st_mode & 0o777) == ("v1", 0o700)


def test_a_source_replaced_by_one_of_equal_size_and_time_is_copied_again(cache):
    old = use(cache, "a")
    os.utime("b", ns=(0, os.stat("a").st_mtime_ns))
    os.replace("b", "a")
    assert use(cache, "a") != old


def test_a_changed_copy_is_copied_again(cache):
    copy = use(cache, "a")
    copy.write_text("x" * 1000)
    os.utime(copy, (0, 0))
    assert use(cache, "a") == copy


def test_the_least_recently_used_is_evicted(cache):
    os.utime(use(cache, "b").parents[1] / "hold", (1e9, os.path.getmtime("a") - 20))
    os.utime(use(cache, "a").parents[1] / "hold", (1e9, os.path.getmtime("a") - 10))
    use(cache, "b")
    use(cache, "c")
    assert cached(cache) == "bc"


def test_the_file_of_a_paused_holder_stays_until_it_dies(cache, spawn):
    holder = spawn("with cache.hold('a'): print(flush=True); time.sleep(600)")
    holder.stdout.readline()
    holder.send_signal(signal.SIGSTOP)
    for name in "bcd":
        use(cache, name)
    assert cached(cache) == "ad"
    holder.kill()
    holder.wait()
    use(cache, "b")
    assert cached(cache) == "bd"


def test_a_slow_copier_is_waited_for_and_a_dead_one_replaced(cache, spawn):
    copier = spawn("shutil.copyfileobj = lambda *_: (print(flush=True), time.sleep(600))\nwith cache.hold('a'): pass")
    copier.stdout.readline()
    waiter = threading.Thread(target=use, args=(cache, "a"))
    waiter.start()
    waiter.join(0.3)
    assert waiter.is_alive()
    copier.kill()
    waiter.join(30)
    assert cached(cache) == "a"
    assert not list(cache.root.glob("*/partial"))


def test_processes_that_compete_for_a_small_cache_read_the_right_bytes(cache, spawn):
    code = (
        "for name in random.choices('abcd', k=100):\n with cache.hold(name) as p: assert open(p).read() == name * 1000"
    )
    assert [process.wait() for process in [spawn(code) for _ in range(4)]] == [0] * 4
    assert 1 <= len(cached(cache)) <= 2


def test_when_nothing_fits_the_source_is_read_with_one_warning(cache, caplog):
    with cache.hold("a"), cache.hold("b"):
        assert [use(cache, name) for name in "cd"] == [Path(name).absolute() for name in "cd"]
    assert len(caplog.records) == 1
    assert "no room" in caplog.text


def test_a_folder_that_others_can_write_to_is_not_used(cache, caplog):
    cache.root.mkdir(parents=True)
    cache.root.parent.chmod(0o777)
    assert use(cache, "a") == Path("a").absolute()
    assert "not a private folder" in caplog.text


def test_a_missing_source_is_named(cache):
    with pytest.raises(DataError, match="absent"):
        use(cache, "absent")


def test_cf_uses_the_configs_cache_and_holds_on(cache):
    with as_global_config(Config({"file_cache_opts": {"cache_directory": os.path.abspath("cache")}})):
        assert Path(cf("a")).is_relative_to(cache.root)
    for name in "bcd":
        use(cache, name)
    assert cached(cache) == "ad"
