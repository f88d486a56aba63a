"""`Import` and its kin as values. They are known by their attributes, since they may be i6_core's."""

from __future__ import annotations

from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler, hint_for
from serialization.errors import KeyPath
from serialization.tree import Imported, Node

_ORIGINAL_MODULES = ("i6_core.serialization.base", "i6_experiments.common.setups.serialization")


def rule(cls: type) -> Handler | None:
    ours = (base.__name__ for base in cls.__mro__ if base.__module__ == "serialization.references")
    return _HANDLERS.get(next(ours, None) or original_name(cls))


def original_name(cls: type) -> str:
    """The name of one of i6_core's serializer classes. A subclass has none: it may write something else."""
    return cls.__name__ if cls.__module__.endswith(_ORIGINAL_MODULES) else ""


def _import(reference: Any, converter: Converter, where: KeyPath) -> Node:
    return converter.imported(reference.module, reference.object_name)


def _partial_import(reference: Any, converter: Converter, where: KeyPath) -> Node:
    return _call(reference, Imported("functools", "partial"), [_import(reference, converter, where)], converter, where)


def _call_import(reference: Any, converter: Converter, where: KeyPath) -> Node:
    return _call(reference, _import(reference, converter, where), [], converter, where)


def _call(reference: Any, function: Node, args: list[Node], converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        hashed = converter.keywords(reference.hashed_arguments, where.attribute("hashed_arguments"))
        unhashed = converter.keywords(reference.unhashed_arguments, where.attribute("unhashed_arguments"))
        return tree.call(function, args, hashed | {name: node for name, node in unhashed.items() if name not in hashed})

    return converter.expression(reference, hint_for(reference.object_name), build)


_HANDLERS: dict[str, Handler] = {"Import": _import, "PartialImport": _partial_import, "CallImport": _call_import}
