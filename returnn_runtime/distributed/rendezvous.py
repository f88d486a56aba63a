"""How ranks find each other, also after a restart.

torchrun's store outlives the trainers. Those that work together make up a *generation*, whose number is in the store.
A trainer that finds its place in the current one taken, by its dead predecessor, begins the next; the others see that
and exit, and their supervisors start them again.
"""

import faulthandler
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NoReturn

from torch.distributed import DistError, PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from returnn_runtime.errors import PeerFailure, TrainingError
from returnn_runtime.supervisor import Failure, Link

_GENERATION = "merope/generation"
_POLL_SECONDS, _WATCH_SECONDS = 0.02, 0.5


@contextmanager
def meeting(rank: int, size: int, patience: float, link: Link) -> Iterator[Store]:
    """The store of this generation, once all its ranks have come. The process exits if another generation begins."""
    store = _connect(size, patience, is_host=rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True")
    generation = _take_place(store, rank)
    is_over, own_line = threading.Event(), _connect(size, patience, is_host=False)  # the other is busy while it waits
    watcher = threading.Thread(target=_watch, args=(own_line, generation, is_over, link), name="ranks", daemon=True)
    watcher.start()
    try:
        deadline = time.monotonic() + patience
        while missing := [other for other in range(size) if not store.add(_place(generation, other), 0)]:
            if time.monotonic() > deadline:
                raise TrainingError(f"The ranks {missing} have not come within {patience:g} s.")
            link.beat()
            time.sleep(_POLL_SECONDS)
        yield PrefixStore(f"merope/{generation}", store)
    finally:
        is_over.set()
        watcher.join(2 * _WATCH_SECONDS)


def _connect(size: int, patience: float, *, is_host: bool) -> TCPStore:
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return TCPStore(address, port, size, is_host, timedelta(seconds=patience), wait_for_workers=False)


def _take_place(store: Store, rank: int) -> int:
    generation = int(store.compare_set(_GENERATION, "", "0"))
    while store.add(_place(generation, rank), 1) > 1:
        generation = int(store.compare_set(_GENERATION, str(generation), str(generation + 1)))
    return generation


def _place(generation: int, rank: int) -> str:
    return f"merope/{generation}/rank {rank}"


def _watch(store: Store, generation: int, is_over: threading.Event, link: Link) -> None:
    while not is_over.wait(_WATCH_SECONDS):
        try:
            if int(store.get(_GENERATION)) != generation:
                _abandon("Another rank has been started again.", link)
        except DistError:
            if not is_over.wait(_WATCH_SECONDS):
                _abandon("The process that joins the ranks has gone.", link)


def _abandon(reason: str, link: Link) -> NoReturn:
    """Not by an exception, as the main thread may be stuck in a collective, or be the very one that hangs."""
    faulthandler.dump_traceback()
    link.failed(Failure.of(PeerFailure(reason)))
    os._exit(1)
