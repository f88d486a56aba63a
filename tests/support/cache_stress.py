"""Eight readers on a small file cache, frozen for inspection and killed at random. Arguments: seed, rounds."""

import logging
import mmap
import os
import random
import signal
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from returnn_runtime.file_cache import FileCache

LIMIT, READERS = 300_000, 8
seed, rounds = map(int, sys.argv[1:])
rng = random.Random(seed)
contents = {f"file{number}": rng.randbytes(rng.randrange(60_000)) for number in range(40)}
names = list(contents)
cache = FileCache(cache_directory="cache", max_bytes=LIMIT)
# For each reader: the number of the file whose copy it holds, plus one; its hits; its copies.
board = memoryview(mmap.mmap(-1, READERS * 3 * 8)).cast("q", (READERS, 3))


def read_forever(slot, rng, parent):
    while os.getppid() == parent:
        with ExitStack() as stack:
            if rng.random() < 0.2:
                stack.enter_context(cache.prefetch(rng.sample(names, 3)))
            name = rng.choice(names)
            path = Path(stack.enter_context(cache.hold(name)))
            board[slot, 0] = names.index(name) + 1 if path.is_relative_to(cache.root) else 0
            assert path.read_bytes() == contents[name]
            time.sleep(rng.random() * (2 if slot < 2 else 0.005))  # two outstay all other copies
            assert path.read_bytes() == contents[name]
            board[slot, 0] = 0
        usage = cache.take_usage()
        board[slot, 1] += usage.hits
        board[slot, 2] += usage.copies


def start(slot):
    board[slot, 0], own_rng, parent = 0, random.Random(rng.random()), os.getpid()
    if pid := os.fork():
        return pid
    try:
        read_forever(slot, own_rng, parent)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(pid, 0)[1]), "a reader failed"


def inspect_frozen(readers):
    for pid in readers:
        os.kill(pid, signal.SIGSTOP)
    assert all(os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]) for pid in readers), "a reader failed"
    copies, partials = list(cache.root.glob("*/file/*")), list(cache.root.glob("*/partial"))
    assert sum(path.stat().st_size for path in copies + partials) <= LIMIT
    held = {names[number - 1] for number, _, _ in board.tolist() if number}
    assert held <= {path.name for path in copies}


def is_only_about_room(record):
    if "no room" not in record.getMessage():
        print(record.getMessage(), file=sys.stderr, flush=True)
        os._exit(1)
    return False


logging.getLogger("returnn_runtime").addFilter(is_only_about_room)
for name, content in contents.items():
    Path(name).write_bytes(content)
readers = [start(slot) for slot in range(READERS)]
try:
    done = 0
    while done < rounds or min(sum(row[column] for row in board.tolist()) for column in (1, 2)) < 50:
        done += 1
        time.sleep(rng.random() / 30)
        inspect_frozen(readers)
        slot = rng.choices(range(READERS), [1, 1] + [10] * (READERS - 2))[0]
        kill(readers[slot])
        readers[slot] = start(slot)
        for pid in readers:
            os.kill(pid, signal.SIGCONT)
    while readers:
        kill(readers.pop())
finally:
    for pid in readers:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

with cache.hold(names[0]):
    assert not list(cache.root.glob("*/partial"))
# The dead hold nothing, and no room has leaked: a file as large as the cache fits.
Path("whole").write_bytes(bytes(LIMIT))
assert Path(cache.get_file("whole")).is_relative_to(cache.root)
assert sum(path.stat().st_size for path in cache.root.glob("*/file/*")) == LIMIT
print(done, "kills; hits and copies:", [sum(row[column] for row in board.tolist()) for column in (1, 2)])
