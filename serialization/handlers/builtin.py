"""Python's own kinds of data."""

from __future__ import annotations

import collections
import enum
import math
import pathlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler, Style, hint_for
from serialization.errors import KeyPath
from serialization.portable.forms import is_flat, rank
from serialization.tree import THIS, Atom, Group, Imported, Node, Shared


def rule(cls: type) -> Handler | None:
    """Subclasses of the basic types get no handler by inheritance: they would arrive as something else."""
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_make"):
        return _named_tuple
    return _BY_EXACT_TYPE.get(cls) or next((handler for base, handler in _BY_BASE if issubclass(cls, base)), None)


def number(value: float) -> Node:
    return Atom(repr(value)) if math.isfinite(value) else tree.call(tree.builtin("float"), [tree.quoted(repr(value))])


def _literal(value: object, converter: Converter, where: KeyPath) -> Node:
    return Atom("..." if value is ... else repr(value))


def _text(value: str | bytes, converter: Converter, where: KeyPath) -> Node:
    if where.step == "class" and isinstance(value, str) and re.fullmatch(r"\w+(\.\w+)+", value):
        converter.modules.add(value.rpartition(".")[0])  # as in {"class": "lab.optim.Sophia"}
    return tree.quoted(value)


def _float(value: float, converter: Converter, where: KeyPath) -> Node:
    return number(value)


def _complex(value: complex, converter: Converter, where: KeyPath) -> Node:
    return tree.call(tree.builtin("complex"), [number(value.real), number(value.imag)])


def _items(value: list[Any] | tuple[Any, ...], converter: Converter, where: KeyPath) -> list[Node]:
    if converter.mode.dry and is_flat(value):
        return []
    return [converter.convert(item, where.item(index)) for index, item in enumerate(value)]


def _tuple(value: tuple[Any, ...], converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        return Group("(", _items(value, converter, where), ")", is_tuple=True)

    if converter.is_inside_code or is_flat(value):
        return build()
    return converter.expression(value, f"_{where.label()}", build, is_mutable=False)


def _list(value: list[Any], converter: Converter, where: KeyPath) -> Node:
    return _container(value, converter, where, lambda: Group("[", _items(value, converter, where), "]"), "[]", "extend")


def _dict(value: Mapping[Any, Any], converter: Converter, where: KeyPath) -> Node:
    return _container(value, converter, where, lambda: _entries(value, converter, where), "{}", "update")


def _container(
    value: object, converter: Converter, where: KeyPath, content: Callable[[], Node], empty: str, fill: str
) -> Node:
    def build(node: Shared) -> None:
        node.value = content()
        node.start, node.steps = Atom(empty), [tree.method_call(THIS, fill, node.value)]

    return content() if converter.is_inside_code else converter.shared(value, f"_{where.label()}", build)


def _entries(value: Mapping[Any, Any], converter: Converter, where: KeyPath) -> Node:
    entries = []
    for key in sorted(value, key=rank) if Style.SORT_DICTS in converter.style else value:
        written = tree.quoted(key) if type(key) is str else converter.argument(key, KeyPath("keys()", where, ".{}"))
        entries.append((written, converter.convert(value[key], where.item(key))))
    return tree.mapping(entries)


def _special_dict(value: Mapping[Any, Any], converter: Converter, where: KeyPath) -> Node:
    def build(node: Shared) -> None:
        cls, arguments = Imported("collections", type(value).__name__), []
        if isinstance(value, collections.defaultdict):
            arguments.append(converter.argument(value.default_factory, where.attribute("default_factory")))
        else:
            converter.style &= ~Style.SORT_DICTS
        entries = _entries(value, converter, where)
        node.value = tree.call(cls, [*arguments, entries] if value else arguments)
        node.start, node.steps = tree.call(cls, arguments), [tree.method_call(THIS, "update", entries)]

    return converter.shared(value, f"_{where.label()}", build)


def _set(value: set[Any] | frozenset[Any], converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        members = Group("{", [converter.argument(member, where) for member in sorted(value, key=rank)], "}")
        if value and isinstance(value, set):
            return members
        return tree.call(tree.builtin(type(value).__name__), [members] if value else [])

    return converter.expression(value, f"_{where.label()}", build, is_mutable=isinstance(value, set))


def _interval(value: range | slice, converter: Converter, where: KeyPath) -> Node:
    limits = [converter.convert(limit, where) for limit in (value.start, value.stop, value.step)]
    return tree.call(tree.builtin(type(value).__name__), limits)


def _enum(value: enum.Enum, converter: Converter, where: KeyPath) -> Node:
    cls = converter.convert(type(value), where)
    if tree.is_name(value.name):
        return tree.attribute(cls, value.name)
    return tree.call(cls, [converter.argument(value.value, where)])


def _named_tuple(value: Any, converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        fields = dict(zip(value._fields, value, strict=True))
        if next(base for base in type(value).__mro__ if "__new__" in vars(base)).__base__ is tuple:
            return converter.construct(value, fields, where)
        items = Group("[", list(converter.attributes(fields, where).values()), "]")  # past a __new__ of its own
        return tree.method_call(converter.convert(type(value), where), "_make", items)

    return converter.expression(value, hint_for(type(value).__name__), build)


def _pattern(value: re.Pattern[Any], converter: Converter, where: KeyPath) -> Node:
    flags = value.flags & ~re.UNICODE.value
    return tree.method_call(Imported("re"), "compile", tree.quoted(value.pattern), *[Atom(str(flags))] * bool(flags))


def _pathlib_path(value: pathlib.PurePath, converter: Converter, where: KeyPath) -> Node:
    cls = "Path" if isinstance(value, pathlib.Path) else type(value).__name__
    return tree.call(Imported("pathlib", cls), [tree.quoted(str(value))])


_BY_EXACT_TYPE: dict[type, Handler] = {
    type(None): _literal,
    type(...): _literal,
    bool: _literal,
    int: _literal,
    float: _float,
    complex: _complex,
    str: _text,
    bytes: _text,
    list: _list,
    tuple: _tuple,
    set: _set,
    frozenset: _set,
    dict: _dict,
    collections.OrderedDict: _special_dict,
    collections.defaultdict: _special_dict,
    range: _interval,
    slice: _interval,
    re.Pattern: _pattern,
}
_BY_BASE: list[tuple[type, Handler]] = [(enum.Enum, _enum), (pathlib.PurePath, _pathlib_path)]
