"""`tk.block`: names for the parts of a recipe. They go into the records of the jobs made inside."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, ParamSpec, TypeVar

from merope.import_names import known_as
from merope.objects.hashing import encode

P = ParamSpec("P")
T = TypeVar("T")

# A ContextVar, so that each async config keeps its own across an `await`.
open_blocks: ContextVar[tuple[str, ...]] = ContextVar("open_blocks", default=())


@known_as("sisyphus.block")
class Block:
    """A context manager, or a decorator. With `cache`, the function runs once for arguments that hash alike."""

    def __init__(self, name: str | None = None, cache: bool = False) -> None:
        self.name = name
        self.cache = cache
        self._tokens: list[Token[tuple[str, ...]]] = []

    def sub_block(self, name: str) -> Block:
        return Block(f"{self.name}/{name}")

    def __enter__(self) -> None:
        self._tokens.append(open_blocks.set((*open_blocks.get(), str(self.name))))

    def __exit__(self, *exception: object) -> None:
        open_blocks.reset(self._tokens.pop())

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        results: dict[bytes, T] = {}

        @functools.wraps(function)
        def in_block(*args: P.args, **kwargs: P.kwargs) -> T:
            with Block(self.name or function.__name__):
                if not self.cache:
                    return function(*args, **kwargs)
                owner = vars(function.__self__) if hasattr(function, "__self__") else None
                if (key := encode((owner, args, kwargs))) not in results:
                    results[key] = function(*args, **kwargs)
                return results[key]

        return in_block

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tokens": []}


def set_root_block(name: str) -> None:
    open_blocks.set((name,))
