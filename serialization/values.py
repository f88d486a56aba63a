"""Handlers for Python's own kinds of value and for delayed ones."""

from __future__ import annotations

import collections
import copy
import dataclasses
import enum
import functools
import math
import pathlib
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

from serialization import snippets, tree
from serialization.converter import Converter, Handler, qualified_name, require_storable
from serialization.errors import KeyPath, refusal
from serialization.tree import Atom, Group, Imported, Node
from sisyphus import tk
from sisyphus.delayed_ops import DelayedBase
from sisyphus.hash import sis_hash_helper
from sisyphus.tools import extract_paths

NOT_YET_KNOWN = Atom("...")


def standard_rule(cls: type) -> Handler | None:
    """Subclasses of the basic types get no handler by inheritance: they would arrive as something else."""
    if cls in _BY_EXACT_TYPE:
        return _BY_EXACT_TYPE[cls]
    ancestors = {ancestor.__name__: ancestor for ancestor in cls.__mro__}
    if hasattr(cls, "as_expression"):
        return _self_describing
    if "CodeWrapper" in ancestors:  # i6_core's as well as ours
        return _code_wrapper
    if issubclass(cls, DelayedBase):
        return _statements if ancestors.keys() & {"SerializerObject", "Collection"} else _delayed
    if "generic" in ancestors and qualified_name(ancestors["generic"]) == "numpy.generic":
        return _numpy_scalar
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _named_tuple
    if dataclasses.is_dataclass(cls):
        return _dataclass
    return next((handler for base, handler in _BY_BASE_CLASS if issubclass(cls, base)), None)


def locate(definition: Any, where: KeyPath) -> tuple[str, str]:
    """The module and dotted name under which another process finds a function or class."""
    module, name = getattr(definition, "__module__", None), getattr(definition, "__qualname__", "")
    if "<" in name:
        what = "a lambda" if name.endswith("<lambda>") else f"{name}, which is defined inside a function,"
        raise refusal(
            where,
            f"{what} cannot be imported by a config. "
            "Define it at the top level of a module, and bind its arguments with functools.partial.",
        )
    if module == "__main__":
        raise refusal(where, f"{name} is defined in the script that is running. Move it to a module.")
    for candidate in (name, getattr(definition, "__name__", "")):  # torch's builtins misreport the first
        found = functools.reduce(lambda owner, step: getattr(owner, step, None), candidate.split("."), _loaded(module))
        if module and found is definition:
            return module, candidate
    raise refusal(where, f"importing {module}.{name} does not give this object. Pass one defined under its own name.")


def _loaded(module: str | None) -> object:
    return sys.modules.get(module or "")


def _literal(value: object, converter: Converter, where: KeyPath) -> Node:
    return Atom(repr(value))


def _text(value: str | bytes, converter: Converter, where: KeyPath) -> Node:
    if where.step == "class" and isinstance(value, str) and re.fullmatch(r"\w+(\.\w+)+", value):
        converter.modules.add(value)  # as in {"class": "lab.optim.Sophia"}
    return tree.quoted(value)


def _float(value: float, converter: Converter, where: KeyPath) -> Node:
    if math.isfinite(value):
        return Atom(repr(value))
    return tree.call(Imported("builtins", "float"), [tree.quoted(repr(value))])


def _complex(value: complex, converter: Converter, where: KeyPath) -> Node:
    parts = [_float(part, converter, where) for part in (value.real, value.imag)]
    return tree.call(Imported("builtins", "complex"), parts)


def _sequence(value: list[Any] | tuple[Any, ...], converter: Converter, where: KeyPath) -> Node:
    items = [converter.convert(item, where.item(index)) for index, item in enumerate(value)]
    return Group("[", items, "]") if isinstance(value, list) else Group("(", items, ")", is_tuple=True)


def _set(value: set[Any] | frozenset[Any], converter: Converter, where: KeyPath) -> Node:
    members = Group("{", [converter.convert(member, where) for member in sorted(value, key=_rank)], "}")
    if value and isinstance(value, set):
        return members
    return tree.call(Imported("builtins", type(value).__name__), [members] if value else [])


def _dict(value: Mapping[Any, Any], converter: Converter, where: KeyPath) -> Node:
    entries = []
    for key in sorted(value, key=_rank) if converter.sort_dicts else value:
        written_key = converter.convert(key, KeyPath(f"a key of {where}") if type(key) not in (str, int) else where)
        if type(key) not in (str, int) and extract_paths(key):
            raise refusal(where, "a job does not wait for a path that is used as a key. Make it a value.")
        entries.append((written_key, converter.convert(value[key], where.item(key))))
    return tree.mapping(entries)


def _ordered_dict(value: Mapping[Any, Any], converter: Converter, where: KeyPath) -> Node:
    return tree.call(Imported("collections", "OrderedDict"), [converter.argument(dict(value), where)])


def _default_dict(value: collections.defaultdict[Any, Any], converter: Converter, where: KeyPath) -> Node:
    factory = converter.convert(value.default_factory, where.attribute("default_factory"))
    return tree.call(Imported("collections", "defaultdict"), [factory, _dict(value, converter, where)])


def _rank(value: object) -> tuple[int, Any]:
    """An order over mixed keys and set members that does not depend on the hash seed."""
    if isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
        return 0, value
    if isinstance(value, str):
        return 1, value
    try:
        return 2, sis_hash_helper(value)
    except Exception:  # its handler will say what is wrong with it
        return 3, 0


def _interval(value: range | slice, converter: Converter, where: KeyPath) -> Node:
    limits = [converter.convert(limit, where) for limit in (value.start, value.stop, value.step)]
    return tree.call(Imported("builtins", type(value).__name__), limits)


def _definition(value: object, converter: Converter, where: KeyPath) -> Node:
    module, name = locate(value, where)
    outermost, _, rest = name.partition(".")
    imported = converter.imported(module, outermost)
    return tree.attribute(imported, rest) if rest else imported


def _method(value: types.MethodType, converter: Converter, where: KeyPath) -> Node:
    return tree.attribute(converter.convert(value.__self__, where.attribute("__self__")), value.__name__)


def _partial(value: functools.partial[Any], converter: Converter, where: KeyPath) -> Node:
    function = converter.convert(value.func, where.attribute("func"))
    args = [converter.argument(arg, where.attribute("args").item(index)) for index, arg in enumerate(value.args)]
    keywords = converter.keywords(value.keywords, where.attribute("keywords"))
    return tree.call(Imported("functools", "partial"), [function, *args], keywords)


def _enum(value: enum.Enum, converter: Converter, where: KeyPath) -> Node:
    cls = converter.convert(type(value), where)
    if tree.is_name(value.name):
        return tree.attribute(cls, value.name)
    return tree.call(cls, [converter.convert(value.value, where)])


def _named_tuple(value: Any, converter: Converter, where: KeyPath) -> Node:
    return converter.construct(value, value._fields, where)


def _dataclass(value: Any, converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        node = converter.construct(value, fields, where)
        if converter.dry:
            require_storable(value, where)
        if not _survives_rebuilding(value, fields):
            raise refusal(
                where,
                f"calling {type(value).__qualname__} with this object's fields gives a different object. "
                "Let the config build it with CallImport.",
            )
        return node

    return converter.shared(value, "_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(value).__name__).lower(), build)


def _survives_rebuilding(value: object, fields: list[str]) -> bool:
    """False if, say, ``__post_init__`` would scale a field a second time."""
    try:
        rebuilt = type(value)(**copy.deepcopy({name: getattr(value, name) for name in fields}))
        return bool(sis_hash_helper(rebuilt) == sis_hash_helper(value))
    except Exception:
        return False


def _pathlib_path(value: pathlib.PurePath, converter: Converter, where: KeyPath) -> Node:
    cls = "Path" if isinstance(value, pathlib.Path) else type(value).__name__
    return tree.call(Imported("pathlib", cls), [tree.quoted(str(value))])


def _numpy_scalar(value: Any, converter: Converter, where: KeyPath) -> Node:
    if converter.dry:
        require_storable(value, where)
    return converter.convert(value.item(), where)


def _delayed(value: DelayedBase, converter: Converter, where: KeyPath) -> Node:
    if converter.unknown and is_unknown(value):
        return Atom(converter.unknown(where))
    if not converter.dry:
        return converter.convert(value.get(), where)
    if not isinstance(value, tk.AbstractPath):
        require_storable(value, where)
    return NOT_YET_KNOWN


def is_unknown(value: DelayedBase) -> bool:
    """Whether it waits for more than the name of a file."""
    missing = [path for path in extract_paths(value) if not path.available()]
    if missing and not any(isinstance(path, tk.Variable) for path in missing):
        try:
            snippets.resolved(value)
        except OSError:
            return True
        return False
    return bool(missing)


def code_expression(code: object, converter: Converter, where: KeyPath) -> Node:
    """Source text, perhaps delayed, that stands where a value would."""
    if isinstance(code, DelayedBase):
        if converter.dry or (converter.unknown and is_unknown(code)):
            return _delayed(code, converter, where)
        code = str(snippets.resolved(code))
    if not isinstance(code, str):
        raise refusal(where, f"code must be a string or a delayed string, not {qualified_name(type(code))}.")
    converter.user_code.append(code)
    return snippets.expression(code, where)


def _code_wrapper(value: Any, converter: Converter, where: KeyPath) -> Node:
    return code_expression(value.code, converter, where)


def _self_describing(value: Any, converter: Converter, where: KeyPath) -> Node:
    node: Node = value.as_expression(converter, where)
    return node


def _statements(value: object, converter: Converter, where: KeyPath) -> Node:
    raise refusal(
        where,
        f"{qualified_name(type(value))} stands for statements, not for a value. "
        'Put it in python_prolog and refer to what it defines with CodeWrapper("name").',
    )


_BY_EXACT_TYPE: dict[type, Handler] = {
    type(None): _literal,
    bool: _literal,
    int: _literal,
    float: _float,
    complex: _complex,
    str: _text,
    bytes: _text,
    list: _sequence,
    tuple: _sequence,
    set: _set,
    frozenset: _set,
    dict: _dict,
    collections.OrderedDict: _ordered_dict,
    collections.defaultdict: _default_dict,
    range: _interval,
    slice: _interval,
    types.FunctionType: _definition,
    types.BuiltinFunctionType: _definition,
    types.MethodType: _method,
    functools.partial: _partial,
}
_BY_BASE_CLASS: list[tuple[type, Handler]] = [
    (type, _definition),
    (enum.Enum, _enum),
    (pathlib.PurePath, _pathlib_path),
]
