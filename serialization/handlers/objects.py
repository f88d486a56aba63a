"""Dataclasses, which are constructed where that is safe, and all other objects, which are rebuilt as pickle would."""

from __future__ import annotations

import ast
import builtins
import copy
import copyreg
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler, hint_for
from serialization.errors import KeyPath, qualified_name, refusal
from serialization.handlers.delayed import code_expression
from serialization.handlers.functions import by_name
from serialization.portable.forms import hash_of, paths_in, rank
from serialization.portable.locating import is_of_the_manager
from serialization.portable.storing import Recipe, has_pickle_hooks, reduced
from serialization.source import scopes
from serialization.tree import THIS, Atom, Chain, Group, Node, Shared
from sisyphus import Job

# Users' `__reduce__` methods may ask, through `in_serialize_config`.
is_writing: ContextVar[bool] = ContextVar("is_writing", default=False)


def rule(cls: type) -> Handler:
    if issubclass(cls, Job) or is_of_the_manager(cls.__module__):
        return _of_the_manager
    if issubclass(cls, Iterator):
        return _iterator
    handler = _dataclass if dataclasses.is_dataclass(cls) and not has_pickle_hooks(cls) else rebuilt
    return functools.partial(_proxy_or, handler) if inspect.isfunction(cls.__repr__) else handler


def _proxy_or(handler: Handler, value: object, converter: Converter, where: KeyPath) -> Node:
    """i6_core writes any object's `repr`, and recipes use that for stand-ins that name something of the prolog."""
    if converter.defined_names is None or converter.defined_names:
        with suppress(Exception):
            text = repr(value)
            names = {use.node.id for use in scopes.outer_uses([ast.parse(text, mode="eval")])} - vars(builtins).keys()
            is_defined = converter.defined_names is None or names <= converter.defined_names
            if names and is_defined and not any(base.__name__ in names for base in type(value).__mro__):
                return code_expression(text, converter, where)
    return handler(value, converter, where)


def _of_the_manager(value: object, converter: Converter, where: KeyPath) -> Node:
    advice = "Pass one of its outputs." if isinstance(value, Job) else "Pass the values that it holds."
    raise refusal(where, f"a {type(value).__name__} belongs to the manager, which a run does not have. {advice}")


def _iterator(value: object, converter: Converter, where: KeyPath) -> Node:
    if hasattr(value, "fileno"):
        raise refusal(where, "an open file cannot be written into a config. Pass its name, as a tk.Path.")
    raise refusal(where, f"a {qualified_name(type(value))} can be read only once. Put its items in a list.")


def _dataclass(value: Any, converter: Converter, where: KeyPath) -> Node:
    cls, state = type(value), getattr(value, "__dict__", None)
    fields = [field.name for field in dataclasses.fields(value) if field.init]
    if state is None or state.keys() != set(fields):
        return rebuilt(value, converter, where)

    def build(node: Shared) -> None:
        written = converter.convert(cls, where)
        keywords = converter.attributes({name: state[name] for name in fields}, where)
        node.start, node.steps = _blank(written, cls), [_update(keywords)]
        if converter.mode.dry or _is_its_own_result(value, state, where):
            node.value = tree.call(written, keywords=keywords)

    return converter.shared(value, hint_for(cls.__name__), build)


def _is_its_own_result(value: object, fields: dict[str, Any], where: KeyPath) -> bool:
    """Whether calling the class with the object's fields gives it again: `__post_init__` may scale one anew."""
    cls = type(value)
    is_generated = inspect.isfunction(cls.__init__) and cls.__init__.__code__.co_filename == "<string>"
    if is_generated and not hasattr(cls, "__post_init__"):
        return inspect.signature(cls).parameters.keys() == fields.keys()
    if paths_in(fields, where):
        return False  # its checks would meet a string or a number where they met a path
    try:
        return hash_of(cls(**copy.deepcopy(fields)), where) == hash_of(value, where)
    except Exception:
        return False


def rebuilt(value: Any, converter: Converter, where: KeyPath) -> Node:
    def build(node: Shared) -> None:
        token = is_writing.set(not converter.mode.dry)
        try:
            recipe = reduced(value, where)
        finally:
            is_writing.reset(token)
        if isinstance(recipe, str):
            node.value, node.has_identity = by_name(value, converter, where, recipe), False
        else:
            if isinstance(value, set | frozenset) and recipe.arguments == (list(value),):
                recipe = recipe._replace(arguments=(sorted(value, key=rank),))
            start, node.steps = _start(recipe, converter, where), list(_steps(value, recipe, converter, where))
            node.value, node.start = (None, start) if node.steps else (start, None)

    return converter.shared(value, hint_for(type(value).__name__), build)


def _start(recipe: Recipe, converter: Converter, where: KeyPath) -> Node:
    function, arguments = recipe.function, [converter.argument(argument, where) for argument in recipe.arguments]
    if function is getattr(copyreg, "__newobj__"):  # noqa: B009
        return _blank(arguments[0], recipe.arguments[0], *arguments[1:])
    return tree.call(converter.argument(function, where), arguments)


def _blank(written: Node, cls: type, *arguments: Node) -> Node:
    owner = tree.builtin("object") if inspect.getattr_static(cls, "__new__") is vars(object)["__new__"] else written
    return tree.method_call(owner, "__new__", written, *arguments)


def _update(attributes: Mapping[str, Node]) -> Node:
    return tree.call(tree.attribute(THIS, "__dict__.update"), keywords=attributes)


def _steps(value: object, recipe: Recipe, converter: Converter, where: KeyPath) -> Iterator[Node]:
    if recipe.items:
        items = [converter.argument(item, where.item(index)) for index, item in enumerate(recipe.items)]
        yield tree.method_call(THIS, "extend", Group("[", items, "]"))
    for key, item in recipe.entries:
        written = converter.argument(key, where), converter.argument(item, where.item(key))
        yield Chain([THIS, Atom("["), written[0], Atom("] = "), written[1]])
    if (state := recipe.state) is None:
        return
    if recipe.set_state:
        yield tree.call(converter.argument(recipe.set_state, where), [THIS, converter.argument(state, where)])
    elif hasattr(value, "__setstate__"):
        yield tree.method_call(THIS, "__setstate__", converter.argument(state, where))
    else:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if attributes:
            yield _update(converter.attributes(attributes, where))
        for name, written_slot in converter.attributes(slots, where).items():
            yield tree.method_call(tree.builtin("object"), "__setattr__", THIS, tree.quoted(name), written_slot)
