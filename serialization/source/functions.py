"""From a function object to its own source, in a form that can stand in another file."""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
import io
import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import NamedTuple

from serialization.source import editing, scopes
from serialization.source.shape import shape

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_SCOPES = (*scopes.FUNCTIONS, ast.ClassDef)
_PRIVATE_NAME = re.compile(r"__\w*(?<!__)")


class Immovable(Exception):
    """The function would not do the same in another file. The message goes on from "the function"."""


@dataclass(frozen=True)
class FunctionSource:
    """A function less its name, decorators, annotations and default values. A lambda is a `def` with one statement."""

    keyword: str  # "def" or "async def"
    parameters: tuple[str, ...]  # as they are written, such as "x", "*", "**options"
    body: str  # not indented
    submodules: tuple[str, ...] = ()  # that its file imports as in `import os.path`

    def outer_uses(self, statements: list[ast.stmt] | None = None) -> list[ast.Name]:
        """The look-ups of closure variables, globals and builtins in the parsed body."""
        statements = statements or ast.parse(self.body).body
        local = scopes.bound_by(statements).union(name.lstrip("*") for name in self.parameters)
        return [use.node for use in scopes.outer_uses(statements, local)]


@functools.lru_cache(maxsize=1024)
def outer_names(source: FunctionSource) -> tuple[str, ...]:
    return tuple(dict.fromkeys(use.id for use in source.outer_uses()))


@functools.lru_cache(maxsize=1024)
def shape_of(source: FunctionSource) -> str:
    return f"{source.keyword} ({', '.join(source.parameters)}): {shape(ast.parse(source.body).body)}"


def read_source(function: FunctionType) -> FunctionSource:
    return _read(function.__code__, _text_of_file(function), function.__globals__.get("__package__") or "")


def is_bound_in_a_loop(name: str, filename: str) -> bool:
    """Whether a module's name stands for another object in each round of one of its own loops."""
    return name in _parsed("".join(linecache.getlines(filename))).bound_in_loops


class _Place(NamedTuple):
    node: _Function
    ancestors: tuple[ast.AST, ...]


class _File(NamedTuple):
    lines: list[str]
    functions: dict[tuple[str, int], list[_Place]]  # by name and first line
    submodules: list[str]
    bound_in_loops: set[str]


def _text_of_file(function: FunctionType) -> str:
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    if not (lines := linecache.getlines(filename, function.__globals__)):
        raise Immovable(f"comes from {filename}, whose source cannot be read. Define it in a file.")
    return "".join(lines)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> _File:
    try:
        pending: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(ast.parse(text), ())]
    except (SyntaxError, ValueError):
        pending = []  # edited since it was loaded
    file = _File(io.StringIO(text).readlines(), {}, [], set())
    for node, ancestors in pending:
        if isinstance(node, scopes.FUNCTIONS):
            key = getattr(node, "name", "<lambda>"), _first_line(node)
            file.functions.setdefault(key, []).append(_Place(node, ancestors))
        elif isinstance(node, ast.Import):
            file.submodules.extend(alias.name for alias in node.names if "." in alias.name and not alias.asname)
        elif isinstance(node, ast.For | ast.While) and not any(isinstance(outer, _SCOPES) for outer in ancestors):
            file.bound_in_loops.update(scopes.bound_by([node]))
        lineage = (*ancestors, node)
        pending += ((child, lineage) for child in ast.iter_child_nodes(node))
    return file


def _place_of(code: CodeType, file: _File) -> _Place:
    arguments = inspect.getargs(code)
    parameters = {*arguments.args, arguments.varargs, arguments.varkw} - {None}
    places = file.functions.get((code.co_name, code.co_firstlineno), [])
    places = [place for place in places if set(scopes.parameter_names(place.node.args)) == parameters]
    if len(places) > 1:
        places = _lambdas_that_fit(code, places)
    if not places:
        raise Immovable(
            f"is not found at {code.co_filename}:{code.co_firstlineno}. If the file was edited since it was loaded, "
            "start again; else give the function a line of its own."
        )
    return places[0]


def _lambdas_that_fit(code: CodeType, places: list[_Place]) -> list[_Place]:
    """Of several on one line, those that are nested as deeply as `code` and hold its columns, the innermost first."""
    points = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]

    def fits(place: _Place) -> bool:
        node, chain = place.node, (*place.ancestors, place.node)
        depth = sum(isinstance(outer, ast.Lambda) and outer.body is inner for outer, inner in zip(chain, chain[1:]))  # noqa: B905, RUF007
        start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        return depth + 1 == code.co_qualname.count("<lambda>") and all(start <= point < end for point in points)

    fitting = sorted(filter(fits, places), key=lambda place: -len(place.ancestors))
    if points:
        return fitting
    return _lambdas_that_return(code.co_consts[-1], fitting) if len(list(code.co_positions())) == 2 else []


def _lambdas_that_return(constant: object, places: list[_Place]) -> list[_Place]:
    """Early releases of Python 3.12 keep no columns for a lambda whose body is a constant."""

    def is_returned_by(place: _Place) -> bool:
        try:
            return isinstance(body := place.node.body, ast.expr) and repr(ast.literal_eval(body)) == repr(constant)
        except ValueError:
            return False

    return list(filter(is_returned_by, places))


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType, text: str, package: str) -> FunctionSource:
    file = _parsed(text)
    place = _place_of(code, file)
    node = place.node
    body = editing.returning(node.body, file.lines) if isinstance(node, ast.Lambda) else _block(node.body, file.lines)
    body = editing.edited(body, functools.partial(_ties_to_file, package=package))
    words = set(re.findall(r"\w+", body))
    source = FunctionSource(
        "async def" if isinstance(node, ast.AsyncFunctionDef) else "def",
        tuple(_parameters(node.args)),
        body,
        tuple(sorted({name for name in file.submodules if words.issuperset(name.split("."))} - {"os.path"})),
    )
    _require_movable(source, code, in_class=any(isinstance(outer, ast.ClassDef) for outer in place.ancestors))
    return source


def _block(statements: list[ast.stmt], lines: Sequence[str]) -> str:
    first = _first_line(statements[0]) - 1
    if lines[first].encode()[: statements[0].col_offset].strip():  # as in `def f(): return 1`
        return editing.faithful([], statements)
    while lines[first - 1].lstrip().startswith("#"):
        first -= 1
    text = "".join(lines[first : statements[-1].end_lineno])
    return editing.faithful([editing.dedented(text).rstrip()], statements)


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    yield from (parameter.arg for parameter in arguments.posonlyargs)
    yield from ["/"] if arguments.posonlyargs else []
    yield from (parameter.arg for parameter in arguments.args)
    if arguments.vararg or arguments.kwonlyargs:
        yield f"*{arguments.vararg.arg if arguments.vararg else ''}"
    yield from (parameter.arg for parameter in arguments.kwonlyargs)
    yield from [f"**{arguments.kwarg.arg}"] if arguments.kwarg else []


def _ties_to_file(statements: list[ast.stmt], package: str) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    """Relative imports, and annotations of inner functions, which may name what exists for a type checker only."""
    for node in (part for statement in statements for part in ast.walk(statement)):
        match node:
            case ast.ImportFrom(module, names, level) if level and package:
                absolute = importlib.util.resolve_name("." * level + (module or ""), package)
                yield node, ast.unparse(ast.ImportFrom(absolute, names, 0))
            case (
                ast.arg(annotation=ast.expr() as hint)
                | ast.FunctionDef(returns=ast.expr() as hint)
                | ast.AsyncFunctionDef(returns=ast.expr() as hint)
            ) if not isinstance(hint, ast.Constant):
                yield hint, repr(ast.unparse(hint))


def _require_movable(source: FunctionSource, code: CodeType, *, in_class: bool) -> None:
    if "globals" in outer_names(source):
        raise Immovable("calls globals(), which would be those of the config. Name what it needs.")
    if "__class__" in code.co_freevars:
        raise Immovable("uses super(), which works only inside its class. Call the method through an object.")
    for node in ast.walk(ast.parse(source.body)):
        if isinstance(node, ast.Global) or (isinstance(node, ast.Nonlocal) and {*node.names} & {*code.co_freevars}):
            raise Immovable(f"has the statement `{ast.unparse(node)}`. Keep what it changes in a list or dict.")
        name = getattr(node, "attr", None) or getattr(node, "id", "")
        if in_class and _PRIVATE_NAME.fullmatch(name):
            raise Immovable(f"uses {name}, a name that is private to its class. Put the value in a variable first.")
