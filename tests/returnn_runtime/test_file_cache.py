"""The file cache in one process: what is copied, evicted and counted."""

import errno
import fcntl
import hashlib
import os
import pickle
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from small_cache import cache_fixture, cached, counts, is_cached, partials, use  # noqa: F401

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CacheUsage, FileCache


def age(copy, days):
    os.utime(copy.parents[1] / "hold", (0, time.time() - days * 86400))


def test_a_file_is_copied_once_into_a_private_versioned_folder(cache):
    first = use(cache, "a").stat()
    assert use(cache, "a").stat().st_ctime_ns == first.st_ctime_ns
    assert cached(cache) == "a"
    assert (cache.root.name, cache.root.parent.stat().st_mode & 0o777) == ("v1", 0o700)


@pytest.mark.parametrize("has_sendfile", [True, False])
@pytest.mark.parametrize("size", [0, 1, (8 << 20) + 1])
def test_files_of_any_size_are_copied(cache, monkeypatch, size, has_sendfile):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if not has_sendfile:
        monkeypatch.setattr(os, "sendfile", refuse)
    Path("é b").write_bytes(random.Random(size).randbytes(size))
    assert is_cached(FileCache(cache.options, max_bytes=None), "é b")


def test_a_source_replaced_by_one_of_equal_size_and_older_time_is_copied_again(cache):
    old = use(cache, "a")
    os.utime("b", (0, 0))
    os.replace("b", "a")
    assert use(cache, "a") != old


@pytest.mark.parametrize(("changes", "is_copied"), [([900], True), ([1200, 1100], True), ([1300, 1200, 1100], False)])
def test_a_source_that_changes_during_the_copy_gets_three_tries(cache, monkeypatch, caplog, changes, is_copied):
    sizes, sendfile = list(changes), os.sendfile
    monkeypatch.setattr(os, "sendfile", lambda *call: (sizes and os.truncate("a", sizes.pop()), sendfile(*call))[1])
    assert is_cached(cache, "a") == is_copied
    assert ("keeps changing" in caplog.text) != is_copied
    assert not partials(cache)


def test_a_changed_copy_is_copied_again(cache):
    copy = use(cache, "a")
    copy.write_text("x" * 1000)
    os.utime(copy, (0, 0))
    assert use(cache, "a") == copy


def test_a_changed_copy_that_is_held_stays_until_there_is_room_to_replace_it(cache):
    with cache.hold("a") as path:
        os.utime(path, (0, 0))
        with cache.hold("b"):
            assert not is_cached(cache, "a")
            assert os.path.exists(path)
        assert use(cache, "a") == Path(path)


def test_a_copy_is_not_copied_again(cache):
    with cache.hold(use(cache, "a")):
        for name in "bcd":
            use(cache, name)
        assert cached(cache) == "ad"
    assert counts(cache) == (1, 4, 0)


@pytest.mark.parametrize("seed", range(5))
def test_eviction_is_by_last_use_whoever_asks(cache, seed):
    rng, model = random.Random(seed), []
    sizes = {name: rng.randrange(1, 900) for name in "abcdefghij"}
    for name, size in sizes.items():
        Path(name).write_text(name * size)
    caches = [FileCache(cache.options) for _ in range(3)]
    for name in rng.choices(list(sizes), k=60):
        use(rng.choice(caches), name)
        model = [other for other in model if other != name] + [name]
        while sum(map(sizes.get, model)) > 2000:
            del model[0]
        assert cached(cache) == "".join(sorted(model))


def test_when_nothing_fits_the_source_is_read_with_one_warning(cache, caplog):
    with cache.hold("a"), cache.hold("b"):
        assert [use(cache, name) for name in "cd"] == [Path(name).absolute() for name in "cd"]
    assert len(caplog.records) == 1
    assert "no room for 1.0 kB" in caplog.text
    assert sum(path.is_dir() for path in cache.root.iterdir()) == 2


@pytest.mark.parametrize(("size", "floor"), [(1500, 0), (2500, 0), (1, 1 << 60)])
def test_nothing_is_evicted_for_a_file_that_will_not_fit(cache, size, floor):
    use(cache, "a")
    Path("big").write_bytes(bytes(size))
    with cache.hold("b"):
        assert not is_cached(FileCache(cache.options, min_free_bytes=floor), "big")
    assert cached(cache) == "ab"


@pytest.mark.parametrize(("free_ratio", "left"), [(0.0, "bcd"), (1.0, "cd")])
def test_old_copies_go_always_and_idle_ones_when_the_disk_fills(cache, free_ratio, left):
    cache = FileCache(cache.options, max_bytes=None, cleanup_disk_usage_wanted_free_ratio=free_ratio)
    for copy, days in [(use(cache, name), days) for name, days in {"a": 32, "b": 2, "c": 0.5}.items()]:
        age(copy, days)
    use(FileCache(cache.options), "d")
    assert cached(cache) == left


def test_neither_a_copy_nor_a_refusal_looks_at_every_entry(cache, monkeypatch):
    names = [f"file{number}" for number in range(600)]
    for name in names:
        Path(name).write_text("x")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    cache, listed, listdir = FileCache(cache.options, max_bytes=500), [], os.listdir
    for name in names[:550]:
        use(cache, name)
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    assert all(is_cached(cache, name) for name in names[550:])
    assert len(listed) < 50 * 20
    with ExitStack() as holds:
        for name in names[100:]:
            holds.enter_context(cache.hold(name))
        listed.clear()
        assert not any(is_cached(cache, name) for name in names[:50])
        assert len(listed) < 50 * 200
    assert is_cached(cache, names[0])


@pytest.mark.parametrize("text", ["", "\0\0", "[]", '{"version": 2, "settled": 0, "reserved": {}}'])
def test_a_damaged_ledger_is_rebuilt(cache, text):
    for name in "ab":
        use(cache, name)
    (cache.root / "ledger").write_text(text)
    use(cache, "c")
    assert cached(cache) == "bc"


def test_room_is_made_on_a_disk_too_full_for_a_new_folder(cache, monkeypatch):
    def mkdir(path, *mode, real=os.mkdir):
        if not os.path.exists(path) and cached(cache) == "ab":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *mode)

    for name in "ab":
        use(cache, name)
    monkeypatch.setattr(os, "mkdir", mkdir)
    use(cache, "c")
    assert cached(cache) == "bc"


def test_the_cache_may_be_deleted_while_in_use(cache):
    with cache.hold("a"):
        shutil.rmtree("cache")
        with cache.hold("b"):
            assert all(is_cached(cache, name) for name in "cda")
            assert cached(cache) == "ab"


def test_a_cache_without_a_ledger_is_used_and_its_holds_respected(cache):
    def fingerprint(path):
        return "{0.st_size} {0.st_mtime_ns} {0.st_ctime_ns} {0.st_ino}".format(os.stat(path))

    cache.root.parent.mkdir(0o700, parents=True)
    keys = [hashlib.sha256(f"{os.path.abspath(name)}\0{fingerprint(name)}".encode()).hexdigest() for name in "ab"]
    whole, abandoned = (cache.root / key[:32] for key in keys)
    for folder in (whole, abandoned):
        (folder / "file").mkdir(parents=True)
        (folder / "hold").touch()
    (whole / "stamp").write_text(fingerprint(shutil.copy("a", whole / "file")))
    (abandoned / "partial").write_bytes(bytes(1000))
    assert use(cache, "a") == whole / "file/a"
    with open(whole / "hold") as hold:
        fcntl.flock(hold, fcntl.LOCK_SH)
        for name in "cd":
            use(cache, name)
    assert (cached(cache), partials(cache), counts(cache)) == ("ad", [], (1, 2, 0))


def test_a_folder_that_others_can_write_to_is_not_used(cache, caplog):
    cache.root.mkdir(parents=True)
    cache.root.parent.chmod(0o777)
    assert not is_cached(cache, "a")
    assert "not a private folder" in caplog.text


def test_the_switch_has_files_read_where_they_are(cache, monkeypatch):
    monkeypatch.setenv("MEROPE_FILE_CACHE", "off")
    with cache.prefetch("a") as prefetch:
        assert prefetch.wait(60)
        assert not is_cached(cache, "a")
    assert not os.path.exists("cache")


def test_a_missing_source_is_named(cache):
    with pytest.raises(DataError, match="absent"):
        use(cache, "absent")


@pytest.mark.parametrize(
    "options",
    [{"max_bytes": -1}, {"max_bytes": "1G"}, {"num_tries": 0}, {"max_byte": 1}, {"cache_directory": "$NO_SUCH/x"}],
)
def test_a_bad_option_is_named(cache, options):
    with pytest.raises(ConfigError, match=f'"{next(iter(options))}"'):
        use(FileCache(cache.options, **options), "a")


def test_threads_share_copies_and_their_usage_adds_up(cache):
    cache = FileCache(cache.options, max_bytes=None)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: use(cache, name), sorted("abcd" * 50)))
    usage = cache.take_usage()
    assert (usage.hits, usage.copies, usage.copied_bytes, usage.waited_seconds > 0) == (196, 4, 4000, True)
    assert not cache.take_usage()


def test_usage_reads_as_one_line():
    first = CacheUsage(hits=1, waited_seconds=0.1)
    second = CacheUsage(hits=2, copies=2, copied_bytes=1_230_000_000, reads_in_place=1, waited_seconds=0.3)
    assert str(first) == "1 hit, 0 copies, waited 0.1 s"
    assert str(first + pickle.loads(pickle.dumps(second))) == "3 hits, 2 copies (1.2 GB), 1 read in place, waited 0.4 s"


def test_a_cache_is_pickled_as_its_options(cache):
    with cache.hold("a"):
        twin = pickle.loads(pickle.dumps(cache))
    use(twin, "a")
    assert (twin.options, counts(twin)) == (cache.options, (1, 0, 0))
