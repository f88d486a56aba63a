"""Messages between a worker and its parent. Large arrays go beside the pickle, uncopied."""

import pickle
import socket
import struct
import threading
from contextlib import suppress
from typing import Any

import numpy as np

_LARGE_BYTES = 1 << 16
_COUNT = struct.Struct("=Q")


class Wire:
    """One end of a connection. Any thread may send; one receives."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, *message: Any) -> None:
        large: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if is_large := (raw := buffer.raw()).nbytes >= _LARGE_BYTES:
                large.append(raw)
            return not is_large

        text = pickle.dumps(message, protocol=5, buffer_callback=stays_inside)
        sizes = [len(text), *map(len, large)]
        with self._sending:
            self._connection.sendall(struct.pack(f"={len(sizes) + 1}Q", len(sizes), *sizes) + text)
            for raw in large:
                self._connection.sendall(raw)

    def receive(self) -> tuple[Any, ...]:
        """Raises `EOFError` once the other end has gone."""
        [count] = _COUNT.unpack(self._read(_COUNT.size))
        text, *large = map(self._read, struct.unpack(f"={count}Q", self._read(_COUNT.size * count)))
        message: tuple[Any, ...] = pickle.loads(text, buffers=large)
        return message

    def hang_up(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()

    def _read(self, size: int) -> memoryview:
        whole = rest = np.empty(size, np.uint8).data
        while len(rest):
            try:
                count = self._connection.recv_into(rest, 0, socket.MSG_WAITALL)
            except OSError:
                count = 0
            if not count:
                raise EOFError
            rest = rest[count:]
        return whole
