"""`watch_memory`: the memory of this process and of all below it, logged whenever it has changed much."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from returnn_runtime.file_cache.usage import readable_size
from returnn_runtime.log import logger

_SECONDS = 5.0
_NOTABLE_CHANGE = 0.05


@contextmanager
def watching_memory(seconds: float = _SECONDS) -> Iterator[None]:
    is_over = threading.Event()
    watcher = threading.Thread(target=_watch, args=(is_over, seconds), name="memory", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


def _watch(is_over: threading.Event, seconds: float) -> None:
    logged = 0
    while True:
        sizes = _sizes()
        if abs((total := sum(sizes.values())) - logged) > _NOTABLE_CHANGE * logged:
            each = ", ".join(f"pid {pid} {readable_size(size)}" for pid, size in sizes.items())
            logger.info("Memory: %s in all (%s)", readable_size(logged := total), each)
        if is_over.wait(seconds):
            return


def _sizes() -> dict[int, int]:
    """Proportional sizes, which count a page once however many of the processes share it."""
    own, sizes = psutil.Process(), {}
    for process in own, *own.children(recursive=True):
        with suppress(psutil.Error):
            sizes[process.pid] = process.memory_full_info().pss
    return sizes
