"""Reads the trees of `objects.decoding`: their parts, their leaves, and how a recipe would write them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

Tree = Any
Place = tuple[str, ...]  # an argument's name, then steps such as '["optimizer"]', "[0]" and ".hidden"

_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "frozenset": "{}"}
_MAPPINGS = ("dict", "defaultdict", "frozendict")


def kind_of(tree: Tree) -> str:
    return str(tree.get("$type", "dict")) if isinstance(tree, dict) else type(tree).__name__


def items_of(tree: Tree) -> list[Tree] | None:
    """Of a list, tuple or set."""
    if isinstance(tree, list):
        return tree
    return tree.get("$items") if isinstance(tree, dict) and not is_mapping(tree) else None


def is_mapping(tree: Tree) -> bool:
    return isinstance(tree, dict) and ((kind := kind_of(tree)) in _MAPPINGS or kind.endswith("Dict"))


def parts_of(tree: Tree) -> dict[str, Tree] | None:
    """Each by the step that leads to it. None for a leaf."""
    if (items := items_of(tree)) is not None:
        return {f"[{index}]": item for index, item in enumerate(items)}
    if not isinstance(tree, dict) or kind_of(tree) == "Path" or "$text" in tree or "$name" in tree:
        return None
    if "$state" in tree:
        return {"": tree["$state"]}
    if "$items" in tree:
        return {f"[{text(key)}]": item for key, item in tree["$items"]}
    if is_mapping(tree):
        return {f"[{_quoted(key)}]": item for key, item in tree.items() if key != "$type"}
    return {f".{key}": item for key, item in tree.items() if key != "$type"}


def arguments_of(tree: Tree) -> dict[str, Tree]:
    """A job's hashed arguments by name, with `__sis_version__` as one more."""
    match tree:
        case {"$type": "tuple", "$items": [dict() as arguments, version]} if kind_of(arguments) == "dict":
            return {**arguments, "__sis_version__": version}
        case dict() if "$type" not in tree:
            return tree
    return {} if tree is None else {"hashed": tree}


def descend(place: Place, step: str) -> Place:
    # An object may hash its main part under the very name by which jobs take the object.
    repeats_the_argument = len(place) == 1 and step[2:-2] == place[0]
    return place if repeats_the_argument or not step else (*place, step)


def leaves(arguments: dict[str, Tree], is_whole: Callable[[Tree], bool] | None = None) -> Iterator[tuple[Place, Tree]]:
    pending: list[tuple[Place, Tree]] = [((name,), tree) for name, tree in reversed(arguments.items())]
    while pending:
        place, tree = pending.pop()
        if (parts := parts_of(tree)) and not (is_whole and is_whole(tree)):
            pending += [(descend(place, step), part) for step, part in reversed(parts.items())]
        else:
            yield place, tree


def is_row(tree: Tree) -> bool:
    """Whether it is a sequence of leaves, such as a schedule or a list of files, which people read as one value."""
    return (items := items_of(tree)) is not None and not any(map(parts_of, items))


def maker_of(tree: Tree) -> str | None:
    """The id of the job that a leaf is an output of, or stands for."""
    if not isinstance(tree, dict):
        return None
    maker: str | None = tree.get("creator") if kind_of(tree) == "Path" else None
    return tree["$text"] if kind_of(tree) == "raw" and "/" in tree["$text"] else maker


def text(tree: Tree, name_of: Callable[[str], str] = str) -> str:
    """`name_of` gives what to call a job, from its id."""
    if not isinstance(tree, dict | list):
        return _quoted(tree) if isinstance(tree, str) else repr(tree)
    kind = kind_of(tree)
    if (items := items_of(tree)) is not None:
        brackets = _BRACKETS.get(kind, f"{kind}()")
        comma = "," if kind == "tuple" and len(items) == 1 else ""
        return brackets[:-1] + ", ".join(text(item, name_of) for item in items) + comma + brackets[-1]
    assert isinstance(tree, dict)
    if (parts := parts_of(tree)) is None:
        if kind != "Path":
            return str(tree.get("$name") or name_of(tree["$text"]))
        path = tree["path"] if isinstance(tree["path"], str) else text(tree["path"])
        return f"<{name_of(tree['creator'])}: {path}>" if tree["creator"] else f"<{path}>"
    if is_mapping(tree) and "" not in parts:
        entries = "{" + ", ".join(f"{step[1:-1]}: {text(part, name_of)}" for step, part in parts.items()) + "}"
        return entries if kind == "dict" else f"{kind}({entries})"
    fields = (f"{step[1:]}{'=' if step else ''}{text(part, name_of)}" for step, part in parts.items())
    return f"{kind}({', '.join(fields)})"


def _quoted(word: str) -> str:
    return f'"{word}"' if word.isidentifier() else json.dumps(word, ensure_ascii=False)
