"""How RETURNN's objects are written into a config. They are known by name, since they may be the originals'."""

from __future__ import annotations

import os
import re
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler, Style
from serialization.errors import KeyPath, refusal
from serialization.tree import NOT_YET_KNOWN, Atom, Chain, Imported, Node
from sisyphus import tk

_CACHED_FILE = Imported("returnn.util.file_cache", "CachedFile")
_DIM = Imported("returnn.tensor", "Dim")
_DIM_OPERATIONS: dict[str | None, str] = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "floordiv_right": "//",
    "truediv_right": "//",
    "truediv_left": "div_left",
    "ceildiv_left": "ceildiv_left",
    "ceildiv_right": "ceildiv_right",
}


def rule(cls: type) -> Handler | None:
    if any(ancestor.__name__ == "PtCheckpoint" for ancestor in cls.__mro__):
        return _checkpoint
    if cls.__name__ == "Checkpoint" and cls.__module__.endswith("i6_core.returnn.training"):
        return _tensorflow_checkpoint
    if issubclass(cls, tk.Path):
        return _path
    if cls.__module__.partition(".")[0] in ("returnn", "returnn_runtime"):
        return {"Dim": _dim, "CachedFile": _cached_file, "Tensor": _template}.get(cls.__name__)
    return None


def _path(path: tk.Path, converter: Converter, where: KeyPath) -> Node:
    if converter.mode.dry:
        return NOT_YET_KNOWN
    name = path.get_path()
    if path.cached and Style.CACHE_FILES in converter.style and not os.path.isdir(name):
        return tree.call(_CACHED_FILE, [tree.quoted(name)])
    return tree.quoted(name)


def _tensorflow_checkpoint(checkpoint: Any, converter: Converter, where: KeyPath) -> Node:
    return NOT_YET_KNOWN if converter.mode.dry else tree.quoted(checkpoint.ckpt_path)


def _template(tensor: Any, converter: Converter, where: KeyPath) -> Node:
    if tensor.raw_tensor is not None:
        raise refusal(where, "this Tensor holds values. Pass its raw_tensor, or a template.")
    return converter.expression(
        tensor,
        f"_{where.label()}",
        lambda: tree.call(
            Imported("returnn.tensor", "Tensor"), keywords=converter.attributes(tensor.get_kwargs(), where)
        ),
    )


def _checkpoint(checkpoint: Any, converter: Converter, where: KeyPath) -> Node:
    return converter.argument(checkpoint.path, where.attribute("path"))


def _cached_file(file: Any, converter: Converter, where: KeyPath) -> Node:
    filename = converter.argument(file.filename, where.attribute("filename"))
    return tree.call(_CACHED_FILE, [filename])


def _dim(dim: Any, converter: Converter, where: KeyPath) -> Node:
    if _kind(dim) == "batch":
        return Imported("returnn.tensor", "batch_dim")
    if getattr(dim, "special", False) and dim.name == "single-step":
        return Imported("returnn.tensor", "single_step_dim")
    base = dim.get_same_base() if hasattr(dim, "get_same_base") else dim
    label = re.sub(r"\W+", "_", base.name or "unnamed").strip("_").lower()[:40].removesuffix("_dim")
    node = converter.expression(base, f"{label}_dim", lambda: _dim_definition(base, converter, where))
    if priority := getattr(dim, "match_priority", 0):
        return tree.call(tree.attribute(node, "copy"), keywords={"match_priority": Atom(repr(priority))})
    return node


def _dim_definition(dim: Any, converter: Converter, where: KeyPath) -> Node:
    if formula := _formula(dim):
        return _derived_dim(*formula, converter, where)
    if getattr(dim, "vocab", None) is not None:
        raise refusal(where, 'a Dim cannot bring its vocabulary along. Put that under "vocab" in extern_data.')
    if getattr(getattr(dim, "dyn_size_ext", None), "raw_tensor", None) is not None:
        raise refusal(where, "this Dim holds the lengths of a batch. Use Dim(None, name=...).")
    keywords: dict[str, Node] = {} if dim.name is None else {"name": converter.convert(dim.name, where)}
    if kind := _kind(dim):
        keywords["kind"] = tree.attribute(_DIM, f"Types.{kind.capitalize()}")
    if getattr(dim, "capacity", None) not in (None, dim.dimension):
        keywords["capacity"] = converter.convert(dim.capacity, where)
    return tree.call(_DIM, [converter.convert(dim.dimension, where)], keywords)


def _formula(dim: Any) -> tuple[str, list[Any]] | None:
    """The operator or method that a derived Dim came from, and its operands."""
    if bundled := getattr(dim, "_formula", None):
        left, symbol, right = bundled
        return symbol, [left, right]
    if _operation(dim) in (None, "constant"):
        return None
    operands = [side.dimension if _operation(side) == "constant" else side for side in dim.derived_from_op.inputs]
    return _DIM_OPERATIONS.get(_operation(dim), ""), operands


def _derived_dim(operation: str, operands: list[Any], converter: Converter, where: KeyPath) -> Node:
    if not operation:
        raise refusal(where, "the arithmetic that made this Dim cannot be written. Use a plain Dim.")
    result, *others = (converter.convert(operand, where) for operand in operands)
    for other in others:
        if operation.isidentifier():
            result = tree.call(tree.attribute(result, operation), [other])
        else:
            result = Chain([Atom("("), result, Atom(f" {operation} "), other, Atom(")")])
    return result


def _operation(dim: Any) -> str | None:
    return getattr(getattr(dim, "derived_from_op", None), "kind", None)


def _kind(dim: Any) -> str | None:
    return getattr(dim.kind, "name", None)
