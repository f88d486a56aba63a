"""The workers that one process may start."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

from returnn_runtime.log import logger
from returnn_runtime.workers.lanes import LocalReplica, Replica
from returnn_runtime.workers.process import RemoteReplica, WorkerProcess
from returnn_runtime.workers.shipping import ship

DEFAULT_TIMEOUT = 3600.0

Opener = Callable[["Workers"], Any]


class Workers:
    """Up to `count` processes, started when first needed and kept until `close`. With none, all runs in this one.

    With `has_lead` there is one, the lead, and the others are its own to start.
    """

    def __init__(self, count: int = 0, *, has_lead: bool = False, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.count, self.has_lead, self._timeout = count, has_lead and count > 0, timeout
        self._processes: dict[int, WorkerProcess] = {}

    def host(self, number: int, opener: Opener) -> Replica:
        """A replica of what `opener` makes, given the workers of its process. Each `number` has a fixed process."""
        if not self.count:
            with suppress(Exception):  # what cannot be copied cannot be sent either, and is shared in any case
                opener = self._copied(opener)
            return self.host_here(opener)
        try:
            shipped = ship(opener)
        except Exception as error:
            logger.warning("A dataset is read without workers, as it cannot be sent to one: %s", error)
            return self.host_here(opener)
        slot = 0 if self.has_lead else number % self.count
        if slot not in self._processes:
            self._processes[slot] = WorkerProcess(self.count - 1 if self.has_lead else 0, self._timeout)
        return RemoteReplica(self._processes[slot], shipped)

    def host_here(self, opener: Opener) -> Replica:
        return LocalReplica(lambda: opener(Workers() if self.has_lead else self))

    def close(self) -> None:
        for process in self._processes.values():
            process.hang_up()
        while self._processes:
            self._processes.popitem()[1].close()

    def _copied(self, opener: Opener) -> Opener:
        """Replicas share no objects, as if each had a process."""
        return deepcopy(opener)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()  # processes belong to their parent
