"""An iterator that a thread runs ahead of its reader."""

import threading
from collections.abc import Callable, Generator
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")
_CLOSING_SECONDS = 10


class Ahead(Generic[_Item]):
    """`prepare(item)` for each of `items`, up to `depth` early. It ends with their result or their error."""

    def __init__(self, items: Generator[Any, None, Any], prepare: Callable[[Any], _Item], depth: int) -> None:
        self._ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._room: SimpleQueue[bool] = SimpleQueue()
        self._is_wanted = True
        for _ in range(depth):
            self._room.put(True)
        self._thread = threading.Thread(target=self._run, args=(items, prepare), name="batches", daemon=True)
        self._thread.start()

    def items(self) -> Generator[_Item, None, Any]:
        try:
            while (mail := self._ready.get())[1] is None:
                self._room.put(True)
                yield mail[0]
        finally:
            self.stop()
        if isinstance(ending := mail[1], StopIteration):
            return ending.value
        raise ending

    def stop(self) -> None:
        self._is_wanted = False
        self._room.put(False)

    def close(self) -> None:
        """Returns once the thread no longer reads, unless it is stuck."""
        self.stop()
        self._thread.join(_CLOSING_SECONDS)

    def _run(self, items: Generator[Any, None, Any], prepare: Callable[[Any], _Item]) -> None:
        try:
            while self._room.get() and self._is_wanted:
                self._ready.put((prepare(next(items)), None))
            raise RuntimeError("This epoch can no longer be read: another has begun, or the loader is closed.")
        except BaseException as ending:
            self._ready.put((None, ending))
        finally:
            items.close()
