"""Copying in the background."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from small_cache import cache_fixture, cached, counts, output, partials, spawn_fixture, stopped, use  # noqa: F401

from returnn_runtime.errors import DataError
from returnn_runtime.file_cache import CacheUsage


@pytest.fixture
def crawl(monkeypatch):
    """Copies advance a byte at a time until the second event is set. The first says that one has begun."""
    begun, hurry, sendfile = threading.Event(), threading.Event(), os.sendfile

    def step(target, source, offset, count):
        begun.set()
        return sendfile(target, source, offset, count if hurry.wait(0.05) else 1)

    monkeypatch.setattr(os, "sendfile", step)
    return begun, hurry


def test_files_are_copied_in_order_and_held_until_the_end(cache, caplog):
    with cache.prefetch(iter("bdac")) as prefetch:
        assert prefetch.wait(60)
        assert (cached(cache), caplog.text) == ("bd", "")
        assert cache.take_usage() == CacheUsage(copies=2, copied_bytes=2000)
        for name in "bda":
            use(cache, name)
        assert counts(cache) == (2, 0, 1)
        assert "no room" in caplog.text
    for name in "ac":
        use(cache, name)
    assert cached(cache) == "ac"


def test_a_hold_waits_for_the_copy_under_way(cache, crawl):
    begun, hurry = crawl
    with cache.prefetch(["a"]) as prefetch, ThreadPoolExecutor() as pool:
        assert begun.wait(60)
        waiter = pool.submit(use, cache, "a")
        assert not wait([waiter], 0.2).done
        hurry.set()
        waiter.result(60)
        assert prefetch.wait(60)
    assert counts(cache) == (1, 1, 0)


def test_close_ends_a_copy_and_leaves_nothing(cache, crawl):
    with cache.prefetch(["a", "b"]) as prefetch:
        assert crawl[0].wait(60)
        assert partials(cache)
    assert prefetch.wait(0)
    assert (cached(cache), partials(cache), bool(cache.take_usage())) == ("", [], False)
    prefetch.close()


def test_close_ends_the_wait_for_another_copier(cache, spawn):
    stopped(spawn("stop_in('sendfile'); cache.get_file('a')"))
    with cache.prefetch(["a"]) as prefetch:
        time.sleep(0.1)
    assert prefetch.wait(0)
    assert partials(cache)


def test_what_is_missing_or_too_large_is_left_to_hold_and_evicts_nothing(cache, caplog):
    Path("big").write_bytes(bytes(1500))
    use(cache, "a")
    with cache.hold("b"), cache.prefetch(["absent", "big"]) as prefetch:
        assert prefetch.wait(60)
    assert (cached(cache), caplog.text) == ("ab", "")
    use(cache, "big")
    assert cached(cache) == "big"
    with pytest.raises(DataError, match="absent"):
        use(cache, "absent")


def test_an_early_file_does_not_evict_a_later_one(cache):
    for name in "ab":
        use(cache, name)
    with cache.prefetch(["c", "a"]) as prefetch:
        assert prefetch.wait(60)
    assert (cached(cache), counts(cache)) == ("ac", (0, 3, 0))


def test_exit_does_not_wait_for_the_thread(cache, spawn):
    code = """
inside = threading.Event()
os.sendfile = lambda *_: (inside.set(), time.sleep(600))
cache.prefetch(['a']); inside.wait()"""
    assert output(spawn(code)) == ""
    use(cache, "b")
    assert not partials(cache)
