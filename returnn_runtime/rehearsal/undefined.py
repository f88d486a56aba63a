"""Names that a config's functions use and that it never defines. One step does not come past all of them."""

import ast
import builtins
import symtable
import tokenize
from collections.abc import Collection, Iterator


def undefined_names(config_file: str, defined: Collection[str]) -> list[str]:
    """A message for each. Classes are passed over: they are often pasted whole, with methods that nothing calls."""
    with tokenize.open(config_file) as file:
        source = file.read()
    scopes = _functions(symtable.symtable(source, config_file, "exec"))
    symbols = [(scope, symbol) for scope in scopes for symbol in scope.get_symbols()]
    known = {*defined, *vars(builtins), *(symbol.get_name() for _, symbol in symbols if symbol.is_declared_global())}
    uses = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
    messages: dict[str, str] = {}
    for scope, symbol in symbols:
        if symbol.is_global() and not symbol.is_local() and (name := symbol.get_name()) not in known:
            start = scope.get_lineno()
            number = min((use.lineno for use in uses if use.id == name and use.lineno >= start), default=start)
            line = source.split("\n")[number - 1].strip()
            messages.setdefault(name, f"The name {name!r} is not defined.\n  returnn.config, line {number}\n    {line}")
    return list(messages.values())


def _functions(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    for child in table.get_children():
        if isinstance(child, symtable.Function):
            yield child
            yield from _functions(child)
