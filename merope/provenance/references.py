"""What a definition in a file refers to by name: its methods, and the file's other definitions and imports."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

Code = tuple[str, str]  # a module, and a name in it


def definitions(scope: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    """At the top of a file, assignments count too."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, DEFINITIONS):
            yield node.name, node
        elif isinstance(scope, ast.Module) and isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((target.id, node) for target in targets if isinstance(target, ast.Name))
        elif not isinstance(node, ast.expr):
            yield from definitions(node)


def references(code: Code, definition: ast.stmt, file: ast.Module, package: str) -> Iterator[Code]:
    module, name = code
    if isinstance(definition, ast.ClassDef):
        yield from ((module, f"{name}.{method}") for method, _ in definitions(definition))
    nodes = list(ast.walk(definition))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    defined, imported = dict(definitions(file)), dict(_imports([*file.body, *nodes], package))
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=word)) if word in imported and word not in own:
                yield ".".join(filter(None, imported[word])), node.attr  # in case it is a module
            case ast.Name(id=word) if word not in own:
                if word in defined:
                    yield module, word
                elif word in imported and imported[word][1]:
                    yield imported[word]


def _imports(nodes: list[ast.AST], package: str) -> Iterator[tuple[str, Code]]:
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (package or not node.level):
            home = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((each.asname or each.name, (home, each.name)) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from ((each.asname or each.name, (each.name, "")) for each in node.names)
