"""What the manager asks of an engine, and the engine that chooses among others."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from merope.errors import SetupError
from merope.requirements import Requirements


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One worker to start."""

    key: Hashable
    command: list[str]
    directory: str
    environment: Mapping[str, str]  # added to the manager's
    rqmt: Requirements
    log: str  # for what is printed before the worker opens the task's own log
    on_exit: Callable[[int], None]  # gets the exit status, on any thread


class Engine(abc.ABC):
    """What `engine()` in `settings.py` returns."""

    @abc.abstractmethod
    def backend_for(self, rqmt: Requirements) -> Backend:
        """The engine that runs a task with this request."""


class Backend(Engine):
    """An engine that runs workers itself. Resources stay taken from `start` or `adopt` until `release`."""

    name: str
    default_rqmt: Mapping[str, float]

    def backend_for(self, rqmt: Requirements) -> Backend:
        return self

    @abc.abstractmethod
    def objection(self, rqmt: Requirements) -> str | None:
        """Why this request can never be met, if so."""

    @abc.abstractmethod
    def has_room_for(self, rqmt: Requirements) -> bool: ...

    @abc.abstractmethod
    def start(self, launch: Launch) -> str:
        """Start a worker, and return what identifies it to this engine."""

    @abc.abstractmethod
    def adopt(self, key: Hashable, rqmt: Requirements, gpus: list[str]) -> None:
        """Count a worker that another manager started."""

    @abc.abstractmethod
    def release(self, key: Hashable) -> None: ...


class EngineSelector(Engine):
    """Sends each task to the engine named by `rqmt["engine"]`. Mini tasks ask for `"short"`."""

    def __init__(self, engines: Mapping[str, Engine], default_engine: str) -> None:
        self.engines = engines
        self.default_engine = default_engine

    def backend_for(self, rqmt: Requirements) -> Backend:
        name = rqmt.get("engine", self.default_engine)
        if name not in self.engines:
            raise SetupError(
                f"A task asks for the engine {name!r}, but the EngineSelector in the settings has only "
                f"{', '.join(map(repr, self.engines))}. Add it there."
            )
        return self.engines[name].backend_for(rqmt)
