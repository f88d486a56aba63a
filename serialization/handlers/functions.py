"""Functions, classes and modules: imported by name where that works, and else written out as source."""

from __future__ import annotations

import ast
import builtins
import functools
import os
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler
from serialization.errors import KeyPath, SerializationError, refusal
from serialization.handlers.captured_paths import require_string_methods, without_getters
from serialization.portable.forms import paths_in
from serialization.portable.locating import is_of_the_manager, locate, needs_the_manager, packages_of
from serialization.portable.stand_ins import Closure, Closures, Reference, is_closure, reference_to
from serialization.source import editing, scopes
from serialization.source.functions import FunctionSource, outer_names
from serialization.tree import THIS, Atom, Body, Chain, Function, Imported, Need, Node, Shared

_USUAL_ALIASES = {"numpy": "np", "torch": "torch"}
_SINGLETON_TYPES = {types.NoneType: "None", types.EllipsisType: "..."}


def rule(cls: type) -> Handler | None:
    if issubclass(cls, types.ModuleType):
        return _referenced
    return by_name if issubclass(cls, type) else _HANDLERS.get(cls)


def by_name(value: Any, converter: Converter, where: KeyPath, name: str | None = None) -> Node:
    if isinstance(value, type) and value in _SINGLETON_TYPES:
        return tree.call(tree.builtin("type"), [Atom(_SINGLETON_TYPES[value])])
    module, name = locate(value, where, name)
    outermost, _, rest = name.partition(".")
    converter.modules.add(module)
    if (home := _public_home(module, outermost)) in _USUAL_ALIASES:
        return tree.attribute(Imported(home, alias=_USUAL_ALIASES[home]), name)
    imported = _importable(Imported(home, outermost), where)
    return tree.attribute(imported, rest) if rest else imported


def _public_home(module: str, name: str) -> str:
    """The outermost package that offers the object, as in `torch.nn` for `torch.nn.modules.linear`."""
    wanted = getattr(sys.modules[module], name)
    return next(
        (home for home in packages_of(module) if vars(sys.modules.get(home, object)).get(name) is wanted), module
    )


def _importable(target: Imported, where: KeyPath) -> Imported:
    if is_of_the_manager(target.module):
        raise refusal(
            where,
            f"{target.name or target.module} belongs to the manager, which a run does not have. "
            "Use it in the recipe, and pass on the result.",
        )
    return target


def _referenced(value: object, converter: Converter, where: KeyPath) -> Node:
    if not (reference := reference_to(value)):
        raise refusal(where, f"no module offers this {type(value).__name__} by name.")
    module = reference._module
    if isinstance(value, types.ModuleType) and (module == "__main__" or sys.modules.get(module) is not value):
        raise refusal(where, f"the module {module} cannot be imported by that name.")
    alias = str(where.step) if where.pattern == where.variable("").pattern else ""
    return _importable(converter.imported(module, reference._name, alias), where)


def _function(function: types.FunctionType, converter: Converter, where: KeyPath) -> Node:
    if reference_to(function):
        return _referenced(function, converter, where)
    if is_closure(function):
        return _closure(converter.closures.of(function, where), converter, where)
    if converter.mode.dry and needs_the_manager(function.__module__):
        _require_no_outputs(function, where)
    if not (converter.mode.avoid_recipes and needs_the_manager(function.__module__)):
        return by_name(function, converter, where)
    converter.avoided_modules.add(function.__module__)
    closure = converter.closures.of(function, where)
    if paths_in(closure, where):
        raise SerializationError("it counts on being imported")  # it expects no strings
    return _closure(closure, converter, where)


def _require_no_outputs(function: types.FunctionType, where: KeyPath) -> None:
    try:
        paths = paths_in(Closures().of(function, where), where)
    except (SerializationError, RecursionError):
        return  # it is imported, and need not be understood
    if outputs := sorted(path.path for path in paths if path.creator):
        raise refusal(
            where,
            f"{function.__name__} has the job output {outputs[0]} among its defaults or globals. A top-level function "
            "is hashed by its name, so nothing would wait for that job. Pass the output with functools.partial.",
        )


def _closure(closure: Closure, converter: Converter, where: KeyPath) -> Node:
    source = closure.source

    def build(node: Shared) -> None:
        outer_state, converter.is_inside_code = converter.is_inside_code, False
        parameters = [
            Chain([Atom(f"{name}="), converter.argument(closure.defaults[name], where.variable(name))])
            if name in closure.defaults
            else Atom(name)
            for name in source.parameters
        ]
        submodules = [converter.imported(name) for name in source.submodules]
        node.start = Function(source.keyword, parameters, _body(closure, converter, where), submodules)
        if attributes := converter.attributes(closure.attributes, where):
            node.steps = [tree.call(tree.attribute(THIS, "__dict__.update"), keywords=attributes)]
        converter.is_inside_code = outer_state

    name = where.label() if closure.name == "<lambda>" else closure.name
    return converter.shared(closure, f"_{name.lstrip('_')}", build)


def _body(closure: Closure, converter: Converter, where: KeyPath) -> Node:
    source = closure.source
    outer: dict[str, Imported | Shared] = {}
    needs = []
    for name in outer_names(source):
        if name in closure.captured:
            node = converter.argument(closure.captured[name], where.variable(name))
            outer[name] = node if isinstance(node, Imported | Shared) else Shared(f"_{name.lstrip('_')}", node)
        elif hasattr(builtins, name):
            outer[name] = tree.builtin(name)  # a setting such as `eval` may hide it
        else:
            needs.append(Need(name, where, when_called=True))  # the prolog may have it
    statements = ast.parse(source.body).body
    converter.reserved.update(scopes.bound_anywhere(statements), (need.name for need in needs))
    converter.reserved.update(name.lstrip("*") for name in source.parameters)
    converter.modules.update(scopes.imported_modules(statements))
    require_string_methods(closure, statements, where)
    return Body(outer, functools.partial(_rendered, source, without_getters(closure, where)), needs)


def _rendered(source: FunctionSource, body: str, names: Mapping[str, str]) -> str:
    def renamings(statements: list[ast.stmt]) -> Iterator[tuple[ast.expr, str]]:
        return ((use, names[use.id]) for use in source.outer_uses(statements) if names.get(use.id, use.id) != use.id)

    return editing.indented(editing.edited(body, renamings))


def _method(value: Any, converter: Converter, where: KeyPath) -> Node:
    if reference_to(value):
        return _referenced(value, converter, where)
    owner = getattr(value, "__self__", getattr(value, "__objclass__", None))
    if owner is None or isinstance(owner, types.ModuleType):  # a builtin function
        return by_name(value, converter, where)
    if getattr(owner, value.__name__, None) != value:
        raise refusal(where, f"its object does not have this method under the name {value.__name__}.")
    written = converter.argument(owner, where.attribute("__self__"))
    is_number = isinstance(owner, int | float)
    return tree.attribute(Chain([Atom("("), written, Atom(")")]) if is_number else written, value.__name__)


def _partial(value: functools.partial[Any], converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        function = converter.argument(value.func, where.attribute("func"))
        args = [converter.argument(arg, where.attribute("args").item(index)) for index, arg in enumerate(value.args)]
        keywords = converter.keywords(value.keywords, where.attribute("keywords"))
        return tree.call(Imported("functools", "partial"), [function, *args], keywords)

    return converter.expression(value, f"_{where.label()}", build)


_HANDLERS: dict[type, Handler] = {
    types.FunctionType: _function,
    Closure: _closure,
    Reference: _referenced,
    type(os.environ): _referenced,
    types.BuiltinFunctionType: _method,
    types.MethodDescriptorType: _method,
    types.MethodType: _method,
    functools.partial: _partial,
}
