"""The file cache among processes that are killed, stopped or forked, and on disks that fail."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
import small_cache
from small_cache import (  # noqa: F401
    cache_fixture,
    cached,
    counts,
    is_cached,
    kill,
    output,
    partials,
    spawn_fixture,
    stopped,
    use,
)

from returnn_runtime.file_cache import FileCache

CHILDREN = {
    "forked": "os.fork() or (print(flush=True), sys.stdin.read(), os._exit(0))",
    "spawned": "os.system('exec 3<&0; cat <&3 & echo')",
}


def test_the_file_of_a_stopped_holder_stays_until_it_dies(cache, spawn):
    holder = stopped(spawn("with cache.hold('a'): os.kill(os.getpid(), signal.SIGSTOP)"))
    for name in "bcd":
        use(cache, name)
    assert cached(cache) == "ad"
    kill(holder)
    use(cache, "b")
    assert cached(cache) == "bd"


@pytest.mark.parametrize(("end", "expected"), [(signal.SIGKILL, (0, 1, 0)), (signal.SIGCONT, (1, 0, 0))])
def test_a_stopped_copier_is_waited_for_and_a_dead_one_replaced(cache, spawn, end, expected):
    copier = stopped(spawn("stop_in('sendfile'); cache.get_file('a')"))
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(is_cached, cache, "a")
        assert not wait([waiter], 0.3).done
        copier.send_signal(end)
        assert waiter.result(20)
    assert (counts(cache), partials(cache)) == (expected, [])


def test_a_copier_that_stays_stopped_keeps_its_file_while_others_read_the_source(cache, spawn, caplog):
    copier = stopped(spawn("stop_in('sendfile'); print(cache.get_file('a'))"))
    impatient = FileCache(cache.options, max_stall_seconds=0.2)
    assert not is_cached(impatient, "a")
    assert impatient.take_usage().waited_seconds >= 0.2
    assert "stood still for 0.2 s" in caplog.text
    assert all(is_cached(impatient, name) for name in "bc")
    assert (cached(cache), len(partials(cache))) == ("c", 1)
    copier.send_signal(signal.SIGCONT)
    assert Path(output(copier).strip()) == use(impatient, "a")


def test_a_slow_copier_is_waited_for_beyond_the_stall_limit(cache, spawn):
    copier = spawn("""
sendfile = os.sendfile
os.sendfile = lambda *call: (print(flush=True), time.sleep(0.02), sendfile(*call[:3], 10))[2]
cache.get_file('a')""")
    copier.stdout.readline()
    impatient = FileCache(cache.options, max_stall_seconds=1.5)
    use(impatient, "a")
    assert counts(impatient) == (1, 0, 0)


def test_any_later_use_deletes_what_a_dead_copier_left(cache, spawn):
    use(cache, "b")
    kill(stopped(spawn("stop_in('sendfile'); cache.get_file('a')")))
    assert partials(cache)
    use(cache, "b")
    assert not partials(cache)


def test_a_process_stopped_with_the_caches_lock_costs_one_wait_and_no_hit(cache, spawn, caplog, monkeypatch):
    use(cache, "b")
    owner = stopped(spawn("stop_in('ftruncate'); cache.get_file('a')"))
    impatient = FileCache(cache.options, max_stall_seconds=0.2)
    assert [is_cached(impatient, name) for name in "bc"] == [True, False]
    assert f"{cache.root / 'lock'} has stood still" in caplog.text
    with monkeypatch.context() as patch:
        patch.setattr("threading.Event.wait", lambda *_: pytest.fail("waited again"))
        assert not is_cached(impatient, "d")
    kill(owner)
    assert is_cached(impatient, "d")


@pytest.mark.parametrize("child", CHILDREN.values(), ids=CHILDREN)
def test_the_child_of_a_killed_holder_holds_nothing(cache, spawn, child):
    holder = spawn(f"with cache.hold('a'): {child}; time.sleep(600)")
    holder.stdout.readline()
    kill(holder)
    for name in "bc":
        use(cache, name)
    assert cached(cache) == "bc"


@pytest.mark.parametrize("child", CHILDREN.values(), ids=CHILDREN)
@pytest.mark.parametrize("call", ["ftruncate", "sendfile"])
def test_the_child_of_a_killed_copier_keeps_no_lock(cache, spawn, child, call):
    copier = spawn(f"""
inside = threading.Event()
os.{call} = lambda *_: (inside.set(), time.sleep(600))
cache.prefetch(['a']); inside.wait(); {child}; time.sleep(600)""")
    while copier.stdout.readline().strip():  # Python 3.12 warns of a fork among threads
        pass
    kill(copier)
    assert is_cached(FileCache(cache.options, max_stall_seconds=1), "a")


def test_a_forked_child_has_its_own_holds_and_usage(cache, spawn):
    parent = spawn("""
with cache.hold('a'), cache.prefetch([]):
    if os.fork():
        os.wait(); pause()
    cache.get_file('a')
print(cache.take_usage())""")
    assert any(line.startswith("1 hit, 0 copies") for line in iter(parent.stdout.readline, "\n"))
    for name in "bcd":
        use(cache, name)
    assert cached(cache) == "ad"


def test_far_more_files_can_be_held_than_opened(cache, spawn):
    holder = spawn("""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
os.fsync = lambda _: None
for number in range(200):
    with open(f"file{number}", "w") as file: file.write("0123456789")
    cache.get_file(file.name)
pause()""")
    assert holder.stdout.readline() == "\n"
    assert not is_cached(cache, "a")
    assert len(list(cache.root.glob("*/file/*"))) == 200
    kill(holder)
    assert is_cached(cache, "a")


def test_a_write_that_fails_leaves_nothing(cache, spawn):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n"
    lines = output(spawn(limit + "for name in 'ab': print(cache.get_file(name))")).splitlines()
    assert "File too large" in lines[0]
    assert lines[1:] == [os.path.abspath(name) for name in "ab"]
    assert not [path for path in cache.root.iterdir() if path.is_dir()]


def test_a_real_disk_keeps_its_floor_and_may_fill_up(cache, spawn):
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none disk && exec "$@"', "sh"]
    os.mkdir("disk")
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    for name in "abcd":
        Path(name).write_text(name * 300_000)
    code = """
import contextlib, shutil
cache = FileCache(cache_directory="disk", min_free_bytes=300_000)
for name in "abcd":
    with cache.hold(name):
        assert shutil.disk_usage("disk").free >= 300_000
with contextlib.suppress(OSError), open("disk/other", "wb") as other:
    other.write(bytes(1 << 20))
assert shutil.disk_usage("disk").free == 0
with cache.hold("d"), cache.hold("a") as path:
    assert path == os.path.abspath("a")
cache.get_file("b")
print(cache.take_usage())"""
    warning, usage = output(spawn(code, wrapper)).splitlines()
    assert "cannot take" in warning
    assert usage.startswith("1 hit, 5 copies (1.5 MB), 1 read in place")


def test_an_unwritable_folder_gives_one_warning(spawn):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # one that the user nobody can reach
        source = Path(folder, "a")
        source.write_text("a")
        os.chmod(folder, 0o555)
        code = f"""
if os.getuid() == 0: os.setuid(65534)
cache = FileCache(cache_directory={folder!r})
for _ in range(2): print(cache.get_file({str(source)!r}))"""
        warning, *paths = output(spawn(code)).splitlines()
    assert "Permission denied" in warning
    assert paths == [str(source)] * 2


def test_memory_stays_flat_on_a_corpus_ten_times_the_cache(cache, spawn):
    code = """
import psutil
cache, process, sizes = FileCache(cache_directory="cache", max_bytes=16 << 20), psutil.Process(), []
os.fsync = lambda _: sizes.append(process.memory_info().rss)
for number in range(10):
    with open(f"file{number}", "w") as file: file.truncate(16 << 20)
    sizes.append(process.memory_info().rss)
    with cache.hold(file.name): pass
print(cache.take_usage().copies, max(sizes) - sizes[0])"""
    copies, growth = map(int, output(spawn(code)).split())
    assert copies == 10
    assert growth < 8 << 20


@pytest.mark.parametrize("seed", [1, 2])
def test_eight_processes_share_a_small_cache_through_random_kills(tmp_path, seed):
    script = Path(small_cache.__file__).with_name("cache_stress.py")
    run = subprocess.run([sys.executable, script, str(seed), "150"], cwd=tmp_path, capture_output=True, timeout=300)
    assert run.returncode == 0, run.stderr.decode()
