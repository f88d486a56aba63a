"""Runs `async def` configs in the manager's own thread, between its steps, so that recipes need no locks."""

from __future__ import annotations

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any

_MOST_ROUNDS = 10_000  # a config may spin on `sleep(0)`


class AsyncConfigs:
    def __init__(self) -> None:
        self._selector = _NeverBlocks()
        self.loop = self._selector.loop = asyncio.SelectorEventLoop(self._selector)
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._awaited: set[asyncio.Future[None]] = set()
        self._failures: list[tuple[str, BaseException]] = []

    @property
    def unfinished(self) -> list[str]:
        return [name for task, name in self._tasks.items() if not task.done()]

    def start(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._tasks[self.loop.create_task(self._run(name, coroutine))] = name
        self.run_until_idle()

    def run_until_idle(self) -> None:
        if self.unfinished:
            self._selector.rounds = 0
            self.loop.run_forever()

    def is_busy(self) -> bool:
        """Whether a config waits for something other than jobs."""
        return bool(self.unfinished) and (self._selector.has_plans or not self._awaited)

    def take_failures(self) -> list[tuple[str, BaseException]]:
        failures, self._failures = self._failures, []
        return failures

    def new_wait(self) -> asyncio.Future[None]:
        """For a config to await until `end_wait`."""
        future = self.loop.create_future()
        self._awaited.add(future)
        future.add_done_callback(self._awaited.discard)
        return future

    def end_wait(self, future: asyncio.Future[None]) -> None:
        if not future.done():  # or the config has given up on it
            future.set_result(None)
            self.run_until_idle()

    def close(self) -> None:
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self._selector.rounds = 0
        self.loop.run_forever()
        self.loop.close()

    async def _run(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        try:
            await coroutine
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._failures.append((name, error))


class _NeverBlocks(selectors.DefaultSelector):
    """Stops the loop where it would go to sleep."""

    loop: asyncio.AbstractEventLoop
    rounds = 0
    has_plans = False  # something is ready, or a timer is set

    def select(self, timeout: float | None = None) -> Any:
        events = super().select(0)
        self.rounds += 1
        self.has_plans = timeout is not None or bool(events)
        if (timeout != 0 and not events) or self.rounds > _MOST_ROUNDS:
            self.loop.stop()
        return events
