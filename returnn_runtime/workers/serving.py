"""A worker, from the inside. The main thread only listens; each replica has a thread, and they take turns."""

import logging
import pickle
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from returnn_runtime.config import set_global_config
from returnn_runtime.log import logger
from returnn_runtime.workers.lanes import LocalReplica, Parcel, dealt, pack
from returnn_runtime.workers.pool import Opener, Workers
from returnn_runtime.workers.random_state import OwnRandomState
from returnn_runtime.workers.shipping import config_from, ship
from returnn_runtime.workers.wire import Wire

_PARCELS_AHEAD = 8


def serve(wire: Wire) -> None:
    """Do what the parent says, until it hangs up or dies."""
    with suppress(EOFError):
        settings, level, helpers, timeout = wire.receive()
        set_global_config(settings and config_from(settings))
        logger.handlers, logger.propagate = [_ToParent(wire)], False
        logger.setLevel(level)
        residents: dict[int, _Resident] = {}
        baton = threading.Lock()
        with _Helpers(helpers, timeout=timeout) as workers:
            while True:
                verb, number, *rest = wire.receive()
                if verb == "host":
                    residents[number] = _Resident(wire, baton, workers, *rest)
                elif verb == "close":
                    residents.pop(number).close(*rest)
                elif resident := residents.get(number):
                    getattr(resident, verb)(*rest)


class _Helpers(Workers):
    def _copied(self, opener: Opener) -> Opener:
        """With the globals of its functions. In the trainer, that would rebind the methods of the config's classes."""
        copy: Opener = pickle.loads(ship(opener))
        return copy


@dataclass
class _Lane:
    number: int
    baton: threading.Lock
    state: OwnRandomState = field(default_factory=OwnRandomState)
    credits: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_PARCELS_AHEAD))
    hands: SimpleQueue[list[Any] | None] = field(default_factory=SimpleQueue)
    is_stopped: bool = False

    def __enter__(self) -> None:
        """Take the turn. The global random generators are this lane's until it is given up."""
        self.baton.acquire()
        self.state.__enter__()

    def __exit__(self, *_: object) -> None:
        self.state.__exit__()
        self.baton.release()

    def stop(self) -> None:
        self.is_stopped = True
        self.credits.release()
        self.hands.put(None)


class _Resident:
    """A replica with its thread. The public methods are the parent's verbs, and return at once."""

    def __init__(self, wire: Wire, baton: threading.Lock, workers: Workers, shipped_opener: bytes) -> None:
        self._wire, self._lane = wire, _Lane(-1, baton)
        self._replica = LocalReplica(lambda: pickle.loads(shipped_opener)(workers))
        self._thread = ThreadPoolExecutor(1, "lane")

    def run(self, number: int, shipped: bytes, is_dealt: bool) -> None:
        self._thread.submit(self._produce, self._next_lane(number), shipped, is_dealt)

    def credit(self, number: int) -> None:
        if number == self._lane.number:
            self._lane.credits.release()

    def hand(self, number: int, items: list[Any] | None) -> None:
        if number == self._lane.number:
            self._lane.hands.put(items)

    def close(self, number: int) -> None:
        self._thread.submit(self._close, self._next_lane(number))
        self._thread.shutdown(wait=False)

    def _next_lane(self, number: int) -> _Lane:
        self._lane.stop()
        self._lane = _Lane(number, self._lane.baton)
        return self._lane

    def _produce(self, lane: _Lane, shipped: bytes, is_dealt: bool) -> None:
        try:
            with lane:
                work, arguments, seed = pickle.loads(shipped)
            lane.state = OwnRandomState(seed)
            items = self._replica.begin(work, (*arguments, self._dealt(lane)) if is_dealt else arguments)
            parcel = Parcel()
            while not parcel.is_last and lane.credits.acquire() and not lane.is_stopped:
                parcel = pack(items, lane)
                parcel.error = parcel.error and _portable(parcel.error)
                self._wire.send(lane.number, parcel)
        except BaseException as error:
            self._wire.send(lane.number, Parcel(is_last=True, error=_portable(error)))

    def _dealt(self, lane: _Lane) -> Iterator[Any]:
        def next_hand(number: int) -> list[Any] | None:
            lane.__exit__()  # what it waits for may come from another lane of this very process
            try:
                self._wire.send(lane.number, number)
                return lane.hands.get()
            finally:
                lane.__enter__()

        return dealt(next_hand)

    def _close(self, lane: _Lane) -> None:
        try:
            with lane:
                self._replica.close()
        except Exception:
            logger.warning("A data worker could not close its dataset:\n%s", traceback.format_exc())
        self._wire.send(lane.number, Parcel(is_last=True))


def _portable(error: BaseException) -> BaseException:
    """`error` with its traceback as a note, in a form that the parent can unpickle."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.__notes__ = [f"In a data worker:\n{''.join(traceback.format_exception(error)).rstrip()}"]
    return copy


class _ToParent(logging.Handler):
    def __init__(self, wire: Wire) -> None:
        super().__init__()
        self._wire = wire

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self._wire.send(
                None, {"levelno": record.levelno, "levelname": record.levelname, "msg": record.getMessage()}
            )
