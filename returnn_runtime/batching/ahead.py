"""An iterator that a thread runs ahead of its reader."""

import threading
import time
from collections.abc import Generator
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from returnn_runtime.workers.lanes import ended_epoch

_Item = TypeVar("_Item")

_CLOSING_SECONDS = 10
_BRIEF_SECONDS = 0.002  # beside a shorter step, a thread loses more to the GIL than it gains


class Ahead(Generic[_Item]):
    """Each of `items`, up to `depth` early, as long as the reader is busy between them."""

    def __init__(self, items: Generator[_Item, None, Any], depth: int) -> None:
        self._items, self._depth = items, depth
        self._orders: SimpleQueue[bool] = SimpleQueue()
        self._ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._is_wanted = True
        self._thread = threading.Thread(target=self._serve, name="batches", daemon=True)
        self._thread.start()

    def items(self) -> Generator[_Item, None, Any]:
        """Ends with the result or the error of the items."""
        ordered, is_busy = 0, True
        try:
            while self._is_wanted:
                item, ending = self._ready.get() if ordered else self._make()
                if isinstance(ending, StopIteration):
                    return ending.value
                if ending:
                    raise ending
                ordered = max(ordered - 1, 0)
                while is_busy and ordered < self._depth:
                    self._orders.put(True)
                    ordered += 1
                handed_out = time.perf_counter()
                yield item
                is_busy = time.perf_counter() - handed_out > _BRIEF_SECONDS
        finally:
            self.stop()
        raise ended_epoch()

    def stop(self) -> None:
        self._is_wanted = False
        self._orders.put(False)

    def close(self) -> None:
        """Returns once the thread no longer reads, unless it is stuck."""
        self.stop()
        self._thread.join(_CLOSING_SECONDS)

    def _make(self) -> tuple[Any, BaseException | None]:
        try:
            return next(self._items), None
        except BaseException as ending:
            return None, ending

    def _serve(self) -> None:
        while self._orders.get() and self._is_wanted:
            self._ready.put(self._make())
        self._items.close()
