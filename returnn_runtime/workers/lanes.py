"""Lanes, wherever they run, and the replica that runs them in the reader's own process."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol, TypeVar

from returnn_runtime.workers.random_state import OwnRandomState

_PARCEL_SECONDS = 0.01
_HAND_SIZE = 16

_Item = TypeVar("_Item")
Lane = Generator[Any, None, Any]
Work = Callable[..., Iterable[Any]]


@dataclass
class Parcel:
    """Some items of a lane. They travel together, since each change of lane or process has a price."""

    items: list[Any] = field(default_factory=list)
    is_last: bool = False
    result: Any = None
    error: BaseException | None = None


def pack(items: Iterator[Any], turn: AbstractContextManager[None]) -> Parcel:
    parcel = Parcel()
    with turn:
        deadline = time.monotonic() + _PARCEL_SECONDS
        try:
            while not parcel.items or time.monotonic() < deadline:
                parcel.items.append(next(items))
        except StopIteration as end:
            parcel.is_last, parcel.result = True, end.value
        except (Exception, SystemExit) as error:
            parcel.is_last, parcel.error = True, error
    return parcel


def unpack(next_parcel: Callable[[], Parcel]) -> Lane:
    while True:
        parcel = next_parcel()
        yield from parcel.items
        if parcel.error:
            raise parcel.error
        if parcel.is_last:
            return parcel.result


def ended_epoch() -> RuntimeError:
    return RuntimeError("This epoch can no longer be read: another has begun, or the dataset is closed.")


def apart(items: Iterable[Any], seed: object) -> Lane:
    """`items`, made with global random generators of their own."""
    source, state = begun(iter, items), OwnRandomState(seed)
    return unpack(lambda: pack(source, state))


def begun(work: Work, *arguments: Any) -> Lane:
    """`work`, not called before its first item is due."""
    return (yield from work(*arguments))


def take_turns(lanes: Iterable[Iterator[_Item]], on_result: Callable[[Any], object] | None = None) -> Iterator[_Item]:
    """One item of each lane in turn, until all are dry. `on_result` gets what each one returns."""
    waiting = deque(lanes)
    while waiting:
        try:
            item = next(lane := waiting.popleft())
        except StopIteration as end:
            if on_result:
                on_result(end.value)
        else:
            waiting.append(lane)
            yield item


class Dealer:
    """Hands the items of `source` out to lanes in turn, a round of hands at a time. None follows the last hand."""

    def __init__(self, source: Iterable[Any], seed: object) -> None:
        self._source = apart(source, seed)
        self._receivers: list[Callable[[list[Any] | None], object]] = []
        self._rounds, self._is_done = 0, False

    def join(self, receiver: Callable[[list[Any] | None], object]) -> None:
        self._receivers.append(receiver)

    def deal_until(self, rounds: int) -> None:
        count = len(self._receivers)
        while self._rounds < rounds and not self._is_done:
            items = list(islice(self._source, count * _HAND_SIZE))
            self._rounds, self._is_done = self._rounds + 1, not items
            for seat, receiver in enumerate(self._receivers):
                receiver(items[seat::count] if items else None)


def dealt(next_hand: Callable[[int], list[Any] | None]) -> Iterator[Any]:
    """The items that a lane is dealt. `next_hand` is told which round it is, from 1."""
    number = 1
    while (hand := next_hand(number)) is not None:
        yield from hand
        number += 1


class Replica(Protocol):
    def run(self, work: Work, *arguments: Any, seed: object, dealer: Dealer | None = None) -> Lane:
        """The items of `work(object, *arguments)`, to which a `dealer` adds an iterator. Ends the lane before it."""

    def close(self) -> None: ...


class LocalReplica:
    """A replica in this process. `opener` makes the object when the first lane begins."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        self._opener = opener
        self._object: Any = None
        self._state: OwnRandomState | None = None

    def run(self, work: Work, *arguments: Any, seed: object, dealer: Dealer | None = None) -> Lane:
        if dealer:
            hands: deque[list[Any] | None] = deque()
            dealer.join(hands.append)

            def next_hand(number: int) -> list[Any] | None:
                dealer.deal_until(number)
                return hands.popleft()

            arguments = (*arguments, dealt(next_hand))
        self._state = state = OwnRandomState(seed)
        items = self.begin(work, arguments)
        return unpack(lambda: pack(items, state) if self._state is state else Parcel(error=ended_epoch()))

    def begin(self, work: Work, arguments: tuple[Any, ...]) -> Lane:
        if self._object is None:
            with OwnRandomState("open"):  # apart from the lane's, as a resumed run opens in another epoch
                self._object = self._opener()
        return (yield from work(self._object, *arguments))

    def close(self) -> None:
        opened, self._object, self._state = self._object, None, None
        if hasattr(opened, "close"):
            opened.close()
