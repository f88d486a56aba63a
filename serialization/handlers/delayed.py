"""Values that a job computes, and source text that stands where a value would."""

from __future__ import annotations

import ast
import math
import re
import string
from collections.abc import Iterable
from typing import Any, NamedTuple

from serialization import snippets, tree
from serialization.converter import Converter, Handler
from serialization.errors import KeyPath, qualified_name, refusal
from serialization.portable.forms import paths_in
from serialization.portable.storing import frozen
from serialization.source import editing, scopes
from serialization.tree import NOT_YET_KNOWN, Atom, Chain, Code, Function, Need, Node, Shared
from sisyphus import tk
from sisyphus.delayed_ops import DelayedBase, DelayedFormat

_FIELD = re.compile(r"(__field_\d+__)")


def rule(cls: type) -> Handler | None:
    ancestors = {ancestor.__name__ for ancestor in cls.__mro__}
    if hasattr(cls, "as_expression"):
        return _self_describing
    if "CodeWrapper" in ancestors:  # i6_core's as well as ours
        return _code_wrapper
    if issubclass(cls, DelayedBase):
        return _statements if ancestors & {"SerializerObject", "Collection"} else _delayed
    return None


def can_be_read(value: DelayedBase, converter: Converter, where: KeyPath) -> bool:
    """Not if it waits for more than the name of a file, and the script is dry or written ahead of time."""
    if converter.mode.dry:
        frozen(value, where)
        return snippets.is_known_early(value)
    missing = [path for path in paths_in(value, where) if not path.available()] if converter.mode.unknown else []
    if missing and not any(isinstance(path, tk.Variable) for path in missing):
        try:
            snippets.resolved(value)
        except OSError:
            return False
        return True
    return not missing


def read(value: DelayedBase, converter: Converter, where: KeyPath) -> Any:
    try:
        return snippets.resolved(value) if type(value) is DelayedFormat else value.get()
    except Exception as error:
        if converter.mode.dry:
            raise refusal(where, f"this {type(value).__name__} cannot be computed ({error!r}).") from None
        raise


def _delayed(value: DelayedBase, converter: Converter, where: KeyPath) -> Node:
    if can_be_read(value, converter, where):
        return converter.convert(read(value, converter, where), where)
    return Atom(converter.mode.unknown(where)) if converter.mode.unknown else NOT_YET_KNOWN


def _self_describing(value: Any, converter: Converter, where: KeyPath) -> Node:
    node: Node = value.as_expression(converter, where)
    return node


def _statements(value: object, converter: Converter, where: KeyPath) -> Node:
    raise refusal(
        where,
        f"{qualified_name(type(value))} stands for statements, not for a value. "
        'Put it in python_prolog and refer to what it defines with CodeWrapper("name").',
    )


def _code_wrapper(value: Any, converter: Converter, where: KeyPath) -> Node:
    return code_expression(value.code, converter, where)


def code_expression(code: Any, converter: Converter, where: KeyPath) -> Node:
    """Source text, perhaps delayed. Containers and objects that are formatted into it are written as anywhere else."""
    if type(code) is DelayedFormat and isinstance(code.string, str):
        formatter = _Formatter(converter, where)
        if text := formatter.with_fields(code):
            return _expression(text, formatter.nodes(), converter, where)
    if isinstance(code, DelayedBase):
        if not can_be_read(code, converter, where):
            return _delayed(code, converter, where)
        code = str(snippets.resolved(read(code, converter, where)))
    if not isinstance(code, str):
        raise refusal(where, f"code must be a string or a delayed string, not {qualified_name(type(code))}.")
    return _expression(code, {}, converter, where)


def _expression(code: str, fields: dict[str, Node], converter: Converter, where: KeyPath) -> Node:
    text, parsed = snippets.expression(code, where)
    converter.reserved |= snippets.names_in(code)
    converter.modules.update(scopes.imported_modules([parsed]))
    needs = list(_needs(parsed, fields, where))
    if not isinstance(parsed, ast.Lambda) or converter.is_inside_code:
        return Code(_filled(text, fields), needs)
    # RETURNN hands a dataset to its loader processes as a pickle, and there a function needs a name.
    statement = editing.returning(parsed.body, snippets.enclosed(code).splitlines(keepends=True))
    parameters = [_filled(ast.unparse(parsed.args), fields)] if scopes.parameter_names(parsed.args) else []
    function = Function("def", parameters, Code(_filled(editing.indented(statement), fields), needs))
    return Shared(f"_{where.label()}", start=function)


def _needs(parsed: ast.expr, fields: dict[str, Node], where: KeyPath) -> Iterable[Need]:
    local = scopes.bound_anywhere([parsed])
    for use in scopes.outer_uses([parsed], scopes.bound_by([parsed])):
        if use.node.id not in fields:
            yield Need(use.node.id, where, use.when_called)
        for need in tree.needs_of(fields.get(use.node.id, NOT_YET_KNOWN)):
            if need.name not in local:
                yield need._replace(when_called=need.when_called or use.when_called)


def _filled(text: str, fields: dict[str, Node]) -> Node:
    return Chain([fields.get(piece) or Atom(piece) for piece in _FIELD.split(text)])


class _Formatter(string.Formatter):
    """Formats what has a text of its own, and puts a name in place of each value whose `repr` might not load."""

    def __init__(self, converter: Converter, where: KeyPath) -> None:
        self._converter, self._where = converter, where
        self._fields: dict[str, _Field] = {}

    def with_fields(self, code: Any) -> str | None:
        """None if only plain formatting will do, as for a field inside a string."""
        try:
            text = self.vformat(code.string, code.args, code.kwargs)
        except (LookupError, ValueError, AttributeError) as error:
            raise refusal(
                self._where,
                f"{code.string!r} does not fit its arguments ({type(error).__name__}: {error}). "
                "A brace of the code's own is written twice, as {{.",
            ) from None
        if not self._fields:
            return text
        try:
            names = {node.id for node in ast.walk(ast.parse(snippets.enclosed(text))) if isinstance(node, ast.Name)}
        except SyntaxError:
            if any(isinstance(field.value, DelayedBase) for field in self._fields.values()):
                return None  # its text may be what is missing
            return _FIELD.sub("...", text)
        return text if names.issuperset(self._fields) else None

    def nodes(self) -> dict[str, Node]:
        converter = self._converter
        outer_state, converter.is_inside_code = converter.is_inside_code, True
        nodes = {name: converter.argument(value, where) for name, (value, where) in self._fields.items()}
        converter.is_inside_code = outer_state
        return nodes

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        value, key = super().get_field(field_name, args, kwargs)
        where = self._where.attribute("code").attribute("args" if isinstance(key, int) else "kwargs").item(key)
        if isinstance(value, tk.Path):
            return value.get_path(), key
        if isinstance(value, DelayedBase) and can_be_read(value, self._converter, where):
            value = read(value, self._converter, where)
            if isinstance(value, DelayedBase):
                value = snippets.resolved(value)
        if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
            return value, key
        return _Field(value, where), key

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if not isinstance(value, _Field):
            return super().convert_field(value, conversion)
        return self._name(value) if conversion in ("r", "a") else value

    def format_field(self, value: Any, format_spec: str) -> Any:
        if not isinstance(value, _Field):
            return format(value, format_spec)
        if isinstance(value.value, DelayedBase):
            return self._name(value)
        has_own_text = type(value.value).__str__ is not object.__str__ and not hasattr(value.value, "shape")
        return format(value.value, format_spec) if format_spec or has_own_text else self._name(value)

    def _name(self, field: _Field) -> str:
        self._fields[name := f"__field_{len(self._fields)}__"] = field
        return name


class _Field(NamedTuple):
    value: object
    where: KeyPath
