"""A file cache with room for two files, and other processes that use it."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from returnn_runtime.file_cache import FileCache

PRELUDE = """
import os, signal, sys, threading, time
from returnn_runtime.file_cache import *
cache = FileCache(cache_directory="cache", max_bytes=2000)

def pause(*_):
    print(flush=True)
    time.sleep(600)

def stop_in(name):
    real = getattr(os, name)
    setattr(os, name, lambda *arguments: (os.kill(os.getpid(), signal.SIGSTOP), real(*arguments))[1])
"""


@pytest.fixture(name="cache")
def cache_fixture(tmp_path, monkeypatch):
    """Has room for two of the files a, b, c and d."""
    monkeypatch.chdir(tmp_path)
    for name in "abcd":
        Path(name).write_text(name * 1000)
    return FileCache(cache_directory="cache", max_bytes=2000)


@pytest.fixture(name="spawn")
def spawn_fixture():
    """Runs code after PRELUDE. A child that it leaves behind can wait for the end of its input."""
    with ExitStack() as stack:

        def start(code, wrapper=()):
            command = [*wrapper, sys.executable, "-c", PRELUDE + code]
            process = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-2, text=True))
            stack.callback(process.kill)
            return process

        yield start


def output(process):
    text = process.communicate(timeout=120)[0]
    assert process.returncode == 0, text
    return text


def stopped(process):
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    return process


def kill(process):
    process.kill()
    process.wait()


def use(cache, name):
    with cache.hold(name) as path:
        assert Path(path).read_bytes() == Path(name).read_bytes()
        return Path(path)


def is_cached(cache, name):
    return use(cache, name).is_relative_to(cache.root)


def cached(cache):
    return "".join(sorted(path.name for path in cache.root.glob("*/file/*")))


def partials(cache):
    return list(cache.root.glob("*/partial"))


def counts(cache):
    usage = cache.take_usage()
    return usage.hits, usage.copies, usage.reads_in_place
