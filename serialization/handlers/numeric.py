"""NumPy's and torch's objects. They are known by name, so that a recipe without them imports neither."""

from __future__ import annotations

import ast
import base64
import sys
from typing import Any

from serialization import tree
from serialization.converter import Converter, Handler, hint_for
from serialization.errors import KeyPath, lineage, refusal
from serialization.handlers.objects import rebuilt
from serialization.portable.forms import hash_of
from serialization.tree import NOT_YET_KNOWN, Atom, Imported, Node

_NUMPY, _TORCH = Imported("numpy", alias="np"), Imported("torch")
_MOST_LISTED = 10_000  # nobody reads more numbers than that, and bytes load faster
_LIKE_PYTHONS = ("bool", "int64", "float64", "complex128")


def rule(cls: type) -> Handler | None:
    kinds = lineage(cls)
    if cls.__module__.startswith("torch.nn.modules.") and "torch.nn.modules.module.Module" in kinds:
        return _layer
    if "torch.nn.modules.module.Module" in kinds:
        return _module
    if cls.__module__.partition(".")[0] not in ("numpy", "torch"):
        return None
    if "numpy.ndarray" in kinds and cls.__module__ != "numpy":
        return None
    return next((handler for name, handler in _HANDLERS.items() if name in kinds), None)


def _scalar(value: Any, converter: Converter, where: KeyPath) -> Node:
    """Where Python has the same type, that is written: RETURNN asks for `int`, and prints `float` into its files."""
    if value.dtype.name in _LIKE_PYTHONS or value.dtype.kind in "SU":
        return converter.convert(value.item(), where)
    if not _is_listable(value.dtype):
        return tree.Chain([_array(sys.modules["numpy"].asarray(value), converter, where), Atom("[()]")])
    return tree.method_call(_NUMPY, value.dtype.name, converter.convert(_shortest(value), where))


def _dtype(dtype: Any, converter: Converter, where: KeyPath) -> Node:
    return tree.method_call(_NUMPY, "dtype", _dtype_argument(dtype, converter, where))


def _dtype_argument(dtype: Any, converter: Converter, where: KeyPath) -> Node:
    if not dtype.names:
        return tree.quoted(dtype.name if _is_listable(dtype) else dtype.str)
    fields = [dtype.fields[name] for name in dtype.names]
    layout = {"formats": [field[0] for field in fields], "offsets": [field[1] for field in fields]}
    return converter.argument({"names": dtype.names, **layout, "itemsize": dtype.itemsize}, where)


def _array(array: Any, converter: Converter, where: KeyPath) -> Node:
    if array.dtype.hasobject or type(array).__name__ not in ("ndarray", "memmap"):
        return rebuilt(array, converter, where)

    def build() -> Node:
        dtype = {"dtype": _dtype_argument(array.dtype, converter, where)}
        if converter.mode.dry:
            return NOT_YET_KNOWN
        if not array.size:
            return tree.call(tree.attribute(_NUMPY, "zeros"), [converter.argument(array.shape, where)], dtype)
        if array.size <= _MOST_LISTED and (_is_listable(array.dtype) or array.dtype.kind in "SU"):
            return tree.call(tree.attribute(_NUMPY, "array"), [converter.argument(_shortest(array), where)], dtype)
        encoded = tree.call(Imported("base64", "b64decode"), [tree.quoted(base64.b64encode(array.tobytes()).decode())])
        flat = tree.call(tree.attribute(_NUMPY, "frombuffer"), [encoded], dtype)
        return tree.method_call(tree.method_call(flat, "reshape", converter.argument(array.shape, where)), "copy")

    return converter.expression(array, f"_{where.label()}", build)


def _is_listable(dtype: Any) -> bool:
    """Whether Python's numbers can hold its values."""
    return bool(dtype.isnative and dtype.kind in "biufc" and dtype.itemsize <= (16 if dtype.kind == "c" else 8))


def _shortest(values: Any) -> Any:
    """As Python's values, with `0.1` for the float32 that is nearest to it."""
    if values.dtype.kind == "f":
        short = values.astype(str).astype("float64")
        if short.astype(values.dtype).tobytes() == values.tobytes():
            return short.tolist()
    return values.tolist()


def _torch_dtype(dtype: object, converter: Converter, where: KeyPath) -> Node:
    return tree.attribute(_TORCH, str(dtype).removeprefix("torch."))


def _tensor(tensor: Any, converter: Converter, where: KeyPath) -> Node:
    def build() -> Node:
        hash_of(tensor, where)  # which refuses one without plain values
        values = tensor.detach().cpu().resolve_conj()
        try:
            data = values.numpy()
        except TypeError:  # bfloat16 and its like
            data = values.float().numpy()
        is_listed = 0 < data.size <= _MOST_LISTED
        content = converter.argument(_shortest(data) if is_listed else data, where)
        keywords = {"dtype": _torch_dtype(tensor.dtype, converter, where)}
        gradient: dict[str, Node] = {"requires_grad": Atom(repr(tensor.requires_grad))}
        if type(tensor).__name__ == "Parameter":
            plain = tree.call(tree.attribute(_TORCH, "tensor"), [content], keywords)
            return tree.call(tree.attribute(_TORCH, "nn.Parameter"), [plain], gradient)
        return tree.call(
            tree.attribute(_TORCH, "tensor"), [content], keywords | (gradient if tensor.requires_grad else {})
        )

    return converter.expression(tensor, f"_{where.label()}", build)


def _module(module: Any, converter: Converter, where: KeyPath) -> Node:
    if name := _drawn_parameter(module):
        raise refusal(
            where,
            f"its parameter {name} may be random, and then each start of the manager would make another job. "
            "Pass the class and its arguments, or let the config make it with CallImport.",
        )
    return rebuilt(module, converter, where)


def _layer(module: Any, converter: Converter, where: KeyPath) -> Node:
    """One of torch's own, as in `LayerNorm((512,), eps=1e-05)`, if that is all there is to it."""
    if _drawn_parameter(module) or not (call := shown_arguments(module, where)):
        return _module(module, converter, where)

    def build() -> Node:
        written = [converter.argument(argument, where) for argument in call[0]]
        return tree.call(converter.convert(type(module), where), written, converter.keywords(call[1], where))

    return converter.expression(module, hint_for(type(module).__name__), build)


def shown_arguments(module: Any, where: KeyPath) -> tuple[list[Any], dict[str, Any]] | None:
    """Those in its `repr`, if they give the same module again. Random parameters are not compared."""
    try:
        call: Any = ast.parse(f"call({module.extra_repr()})", mode="eval").body
        args = list(map(ast.literal_eval, call.args))
        keywords = {part.arg: ast.literal_eval(part.value) for part in call.keywords}
        is_same = _drawn_parameter(module) or hash_of(type(module)(*args, **keywords), where) == hash_of(module, where)
    except Exception:
        return None
    return (args, keywords) if is_same and not list(module.children()) else None


def _drawn_parameter(module: Any) -> str | None:
    """The name of one that may be random, as its values differ."""
    return next((name for name, part in module.named_parameters() if part.numel() and part.min() != part.max()), None)


_HANDLERS: dict[str, Handler] = {
    "numpy.generic": _scalar,
    "numpy.dtype": _dtype,
    "numpy.ndarray": _array,
    "torch.dtype": _torch_dtype,
    "torch.Tensor": _tensor,
}
