"""What the manager asks of an engine, and the engine that chooses among others."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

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

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        if "backend_for" in cls.__abstractmethods__:  # written for Sisyphus, whose engines have other methods
            raise _missing(cls)
        return super().__new__(cls)

    @abc.abstractmethod
    def backend_for(self, rqmt: Requirements) -> Backend:
        """The engine that runs a task with this request."""

    def get_used_engine_by_rqmt(self, rqmt: Requirements) -> Backend:
        """`backend_for` under the name that settings files know."""
        return self.backend_for(rqmt)

    def start_engine(self) -> None:  # noqa: B027
        """Does nothing: an engine starts with its first worker. Scripts written for Sisyphus call it."""

    @abc.abstractmethod
    def stop_engine(self) -> None:
        """Let go of what starts workers. The workers go on, and the engine can be used again."""


class Backend(Engine):
    """An engine that takes workers itself, where a selector passes them on."""

    name: str
    default_rqmt: Mapping[str, Any]

    def backend_for(self, rqmt: Requirements) -> Backend:
        return self

    def fitted(self, rqmt: Requirements) -> Requirements:
        """The request as this engine will count it."""
        return rqmt

    @abc.abstractmethod
    def objection(self, rqmt: Requirements) -> str | None:
        """Why this request can never be met, if so."""

    @abc.abstractmethod
    def share(self, rqmt: Requirements) -> tuple[float, ...]:
        """All that `has_room_for` reads of a request."""

    @abc.abstractmethod
    def has_room_for(self, rqmt: Requirements) -> bool: ...


class ProcessEngine(Backend):
    """Starts workers at once. Resources stay taken from `start` or `adopt` until `release`."""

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
        for name, engine in engines.items():
            require_engine(engine, f"The engine {name!r} of the EngineSelector")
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

    def stop_engine(self) -> None:
        for engine in self.engines.values():
            engine.stop_engine()


def require_engine(engine: object, what: str) -> Engine:
    if not isinstance(engine, Engine):
        raise SetupError(
            f"{what} is {engine!r}, which Merope cannot use. Give a LocalEngine, a SlurmEngine or an EngineSelector."
        )
    return engine


class MissingEngine:
    """Stands for an engine of Sisyphus that Merope lacks. Settings may import it, but not make one."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise _missing(cls)


def _missing(engine: type) -> SetupError:
    return SetupError(
        f"Merope has no engine {engine.__name__}. Let engine() in settings.py return a LocalEngine, "
        "a SlurmEngine, or an EngineSelector of them."
    )
