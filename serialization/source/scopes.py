"""Which names a piece of code binds, and which it looks up outside itself.

The `symtable` module gives no positions, and its view of comprehensions changed in Python 3.12.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Use(NamedTuple):
    """A look-up of an outer name. Inside a function it happens only `when_called`."""

    node: ast.Name
    when_called: bool


def bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that `nodes` bind in the scope in which they stand."""
    names: set[str] = set()
    for node in nodes:
        names.update(_own_bindings(node))
        if isinstance(node, _COMPREHENSIONS):
            names.update(part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr))
        else:
            names |= bound_by(_outer_parts(node))
    return names


def bound_anywhere(nodes: Iterable[ast.AST]) -> set[str]:
    """Also those of inner scopes."""
    return {name for node in nodes for part in ast.walk(node) for name in _own_bindings(part)}


def outer_uses(nodes: Iterable[ast.AST], local: Iterable[str] = ()) -> list[Use]:
    """Each look-up of a name that neither `local` nor an inner scope provides. Annotations do not count."""
    visible = frozenset(local)
    return list(_uses(nodes, visible, visible, False))


def imported_modules(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in (part for root in nodes for part in ast.walk(root)):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(str(module), _, 0):
                yield module
            case ast.Call(ast.Name("__import__" | "import_module") | ast.Attribute(_, "import_module"), [first, *_]):
                if isinstance(first, ast.Constant) and isinstance(first.value, str):
                    yield first.value


def parameter_names(arguments: ast.arguments) -> list[str]:
    parameters = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter.arg for parameter in parameters if parameter]


def _uses(nodes: Iterable[ast.AST], here: frozenset[str], inherited: frozenset[str], later: bool) -> Iterator[Use]:
    """`inherited` is what inner scopes see, which in a class body is less than `here`."""
    for node in nodes:
        yield from _uses(_outer_parts(node), here, inherited, later)
        if isinstance(node, ast.Name):
            if node.id not in here and isinstance(node.ctx, ast.Load):
                yield Use(node, later)
        elif isinstance(node, FUNCTIONS):
            body: Sequence[ast.AST] = node.body if isinstance(node.body, list) else [node.body]
            inside = inherited.union(parameter_names(node.args), bound_by(body))
            yield from _uses(body, inside, inside, True)
        elif isinstance(node, ast.ClassDef):
            # Unlike a function's, these are evaluated, and a dataclass acts on them.
            annotations = [part.annotation for part in node.body if isinstance(part, ast.AnnAssign)]
            yield from _uses([*node.body, *annotations], inherited | bound_by(node.body), inherited, later)
        elif isinstance(node, _COMPREHENSIONS):
            first = node.generators[0]
            inside = inherited | bound_by(loop.target for loop in node.generators)
            parts = [part for part in ast.iter_child_nodes(node) if part is not first]
            yield from _uses([*parts, first.target, *first.ifs], inside, inside, later)


def _outer_parts(node: ast.AST) -> Iterable[ast.AST]:
    """The children that are evaluated in the scope in which `node` stands."""
    if isinstance(node, FUNCTIONS):
        return filter(None, [*getattr(node, "decorator_list", ()), *node.args.defaults, *node.args.kw_defaults])
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, _COMPREHENSIONS):
        return [node.generators[0].iter]
    if isinstance(node, ast.AnnAssign):
        return filter(None, [node.target, node.value])
    return ast.iter_child_nodes(node)


def _own_bindings(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
            yield name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case _ if isinstance(name := getattr(node, "name", ""), str) and name:  # def, class, except and case
            yield name
