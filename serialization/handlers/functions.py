"""Functions, classes and modules: imported by name where that works, and else written out as source."""

from __future__ import annotations

import ast
import builtins
import functools
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler
from serialization.errors import KeyPath, SerializationError, refusal
from serialization.portable.forms import paths_in
from serialization.portable.locating import is_of_the_manager, locate, needs_the_manager
from serialization.portable.stand_ins import Closure, ModuleName, is_closure
from serialization.source import editing, scopes
from serialization.source.functions import FunctionSource, outer_names
from serialization.tree import THIS, Atom, Body, Chain, Function, Imported, Need, Node, Shared
from sisyphus import tk
from sisyphus.delayed_ops import DelayedBase

_GETTERS = ("get", "get_path", "get_cached_path")
_USUAL_ALIASES = {"numpy": "np", "torch": "torch"}
_SINGLETON_TYPES = {types.NoneType: "None", types.EllipsisType: "..."}


def rule(cls: type) -> Handler | None:
    if issubclass(cls, types.ModuleType):
        return _module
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
    parents = (module.rsplit(".", count)[0] for count in range(module.count("."), 0, -1))
    return next((parent for parent in parents if vars(sys.modules.get(parent, object)).get(name) is wanted), module)


def _importable(target: Imported, where: KeyPath) -> Imported:
    if is_of_the_manager(target.module):
        raise refusal(
            where,
            f"{target.name or target.module} belongs to the manager, which a run does not have. "
            "Use it in the recipe, and pass on the result.",
        )
    return target


def _module(value: types.ModuleType | ModuleName, converter: Converter, where: KeyPath) -> Node:
    name = value._name if isinstance(value, ModuleName) else value.__name__
    if isinstance(value, types.ModuleType) and (name == "__main__" or sys.modules.get(name) is not value):
        raise refusal(where, f"the module {name} cannot be imported by that name.")
    alias = str(where.step) if where.pattern == where.variable("").pattern else ""
    return _importable(converter.imported(name, alias=alias), where)


def _function(function: types.FunctionType, converter: Converter, where: KeyPath) -> Node:
    if is_closure(function):
        return _closure(converter.closures.of(function, where), converter, where)
    if not (converter.mode.avoid_recipes and needs_the_manager(function.__module__)):
        return by_name(function, converter, where)
    converter.avoided_modules.add(function.__module__)
    closure = converter.closures.of(function, where)
    if paths_in(closure, where):
        raise SerializationError("it counts on being imported")  # no job waits for those, and it expects no strings
    return _closure(closure, converter, where)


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
    delayed = {name for name, value in closure.captured.items() if isinstance(value, DelayedBase)}
    _require_string_methods(closure, statements, where)
    return Body(outer, functools.partial(_rendered, source, delayed), needs)


def _require_string_methods(closure: Closure, statements: list[ast.stmt], where: KeyPath) -> None:
    uses = set(closure.source.outer_uses(statements))
    for node in (part for statement in statements for part in ast.walk(statement)):
        match node:
            case ast.Attribute(ast.Name(name) as owner, member) if owner in uses and member not in _GETTERS:
                if isinstance(closure.captured.get(name), tk.Path) and not hasattr("", member):
                    raise refusal(where.variable(name), f"this path will be a string, which has no {member}.")


def _rendered(source: FunctionSource, delayed: set[str], names: Mapping[str, str]) -> str:
    def renamings(statements: list[ast.stmt]) -> Iterator[tuple[ast.expr, str]]:
        uses = set(source.outer_uses(statements))
        for node in (part for statement in statements for part in ast.walk(statement)):  # parents come first
            match node:
                case ast.Call(ast.Attribute(ast.Name(name) as owner, getter), [], []):
                    if owner in uses and name in delayed and getter in _GETTERS:  # it has its value already
                        uses.remove(owner)
                        yield node, names[name]
                case ast.Name(name) if node in uses and names.get(name, name) != name:
                    yield node, names[name]

    return editing.indented(editing.edited(source.body, renamings))


def _method(value: Any, converter: Converter, where: KeyPath) -> Node:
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
    ModuleName: _module,
    types.BuiltinFunctionType: _method,
    types.MethodDescriptorType: _method,
    types.MethodType: _method,
    functools.partial: _partial,
}
