"""Serializer objects that carry source text of their own."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable
from typing import Any, NoReturn

from serialization import snippets
from serialization.base import SerializerObject
from serialization.converter import Converter
from serialization.errors import KeyPath, SerializationError, refusal
from serialization.handlers.delayed import code_expression
from serialization.source import editing
from serialization.tree import Node
from sisyphus import tk
from sisyphus.delayed_ops import DelayedBase
from sisyphus.hash import sis_hash_helper


class CodeWrapper:
    """A config value that is written as the expression ``code``, without quotes."""

    def __init__(self, code: str | DelayedBase) -> None:
        self.code = code  # the hash is made of the class name and the attributes: add none

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        """Exists so that ``functools.partial`` accepts a CodeWrapper."""
        raise TypeError("a CodeWrapper can only be called in the config that it is written into")

    def __repr__(self) -> str:
        return str(snippets.resolved(self.code))  # lets it stand in a dict that is formatted into other code


class Call(SerializerObject):
    """``a, b = callable_name(key=value)``, where each value is source text."""

    def __init__(
        self,
        callable_name: str,
        kwargs: list[tuple[str, Any]] | None = None,
        unhashed_kwargs: list[tuple[str, Any]] | None = None,
        return_assign_variables: str | list[str] | None = None,
    ) -> None:
        super().__init__()
        self.callable_name = callable_name
        self.kwargs = kwargs or []
        self.unhashed_kwargs = unhashed_kwargs or []
        targets = return_assign_variables
        self.return_assign_variables = [targets] if isinstance(targets, str) else targets

    @property
    def is_constant(self) -> bool:
        return snippets.is_known_early([self.kwargs, self.unhashed_kwargs])

    def get(self) -> str:
        pairs = [*self.kwargs, *self.unhashed_kwargs]
        call = f"{self.callable_name}({', '.join(f'{name}={snippets.resolved(value)}' for name, value in pairs)})"
        return f"{', '.join(self.return_assign_variables)} = {call}" if self.return_assign_variables else call

    def as_expression(self, converter: Converter, where: KeyPath) -> Node:
        if self.return_assign_variables:
            raise refusal(where, "a Call with return_assign_variables is a statement. Put it in python_prolog.")
        return code_expression(self, converter, where)

    def _sis_hash(self) -> bytes:
        hashed = ("callable_name", "kwargs", "return_assign_variables")
        return sis_hash_helper({name: getattr(self, name) for name in hashed})


class CodeFromFunction(SerializerObject):
    """Pastes the source of ``func`` and binds it to ``name``. Its body is hashed only on request."""

    def __init__(self, name: str, func: Callable[..., Any], *, hash_full_python_code: bool = False) -> None:
        super().__init__()
        where = KeyPath(type(self).__name__)
        self.name = name
        self.hash_full_python_code = hash_full_python_code
        self._source = snippets.source_of(func, where)
        self._own_name = func.__name__
        self._origin = f"{func.__module__}.{func.__qualname__}"
        original = getattr(func, "__wrapped__", func)
        if captured := getattr(getattr(original, "__code__", None), "co_freevars", ()):
            raise refusal(where, f"{self._origin} uses {', '.join(captured)} of the function around it. Pass them in.")

    @property
    def is_constant(self) -> bool:
        return True

    def get(self) -> str:
        source = editing.dedented(self._source)
        if self.name == self._own_name:
            return source
        # A scope of its own keeps the function's real name out of the config.
        body = editing.indented(f"{source}\nreturn {self._own_name}")
        return f"def _define_{self.name}():\n{body}\n\n{self.name} = _define_{self.name}()\n"

    def _sis_hash(self) -> bytes:
        return sis_hash_helper((self.name, self._source if self.hash_full_python_code else self._origin))


class CodeFromFile(SerializerObject):
    """Pastes a file. The hash covers its path, or with ``hash_full_content`` its text instead."""

    def __init__(self, filename: tk.Path, hash_full_content: bool = False) -> None:
        super().__init__()
        self.filename = filename
        self.hash_full_content = hash_full_content

    def get(self) -> str:
        return _read(self.filename)

    def _sis_hash(self) -> bytes:
        return sis_hash_helper(self.get() if self.hash_full_content else self.filename)


class _Nonhashed(SerializerObject):
    use_for_hash = False

    def _sis_hash(self) -> bytes:
        raise SerializationError(f"only a Collection leaves a {type(self).__name__} out of the hash. Put it in one.")


class NonhashedCode(_Nonhashed):
    """Source text that a ``Collection`` leaves out of the hash."""

    def __init__(self, code: str | DelayedBase) -> None:
        super().__init__()
        self.code = code

    @property
    def is_constant(self) -> bool:
        return snippets.is_known_early(self.code)

    def get(self) -> str:
        return str(snippets.resolved(self.code))


class NonhashedCodeFromFile(_Nonhashed):
    """A file's text that a ``Collection`` leaves out of the hash."""

    def __init__(self, filename: tk.Path) -> None:
        super().__init__()
        self.filename = filename

    def get(self) -> str:
        return _read(self.filename)


def _read(filename: tk.Path | str) -> str:
    path = os.fspath(filename)
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
        text: str = file.read()
    return text


PythonEnlargeStackWorkaroundNonhashedCode = NonhashedCode(
    """\
import resource
import sys

_stack_limit = resource.getrlimit(resource.RLIMIT_STACK)[1]
resource.setrlimit(
    resource.RLIMIT_STACK, (2**29 if _stack_limit == resource.RLIM_INFINITY else min(2**29, _stack_limit), _stack_limit)
)
sys.setrecursionlimit(1_000_000)
"""
)

PythonCacheManagerFunctionNonhashedCode = NonhashedCode("from returnn.util.basic import cf\n")

PythonModelineNonhashedCode = NonhashedCode("# -*- mode: python; tab-width: 4 -*-\n")
