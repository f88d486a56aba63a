"""Lay out a tree as text: on one line if it fits, else one item per line."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from serialization.tree import Atom, Chain, Group, Node

WIDTH = 120
INDENT = "    "
_NUMBER = re.compile(r"-?\d[\d.e+-]*")


def lay_out(node: Node, indent: str = "", taken: int = 0) -> str:
    """The text of ``node``, whose names are all chosen, on a line of which ``taken`` columns are spoken for."""
    line = _on_one_line(node, WIDTH - taken)
    if line is not None:
        return line
    match node:
        case Chain(parts):
            return _chain(parts, indent, taken)
        case Group(opening, items, closing):
            return f"{opening}\n{_item_lines(node, indent + INDENT)}\n{indent}{closing}" if items else opening + closing
        case Atom(text):
            return text
    raise TypeError(f"{node!r} has no name yet")


def _chain(parts: Sequence[Node], indent: str, taken: int) -> str:
    pieces = []
    for part in parts:
        pieces.append(piece := lay_out(part, indent, taken))
        taken = len(piece.rpartition("\n")[2]) + (0 if "\n" in piece else taken)
    return "".join(pieces)


def _item_lines(group: Group, indent: str) -> str:
    numbers = [item.text for item in group.items if isinstance(item, Atom) and _NUMBER.fullmatch(item.text)]
    if len(numbers) == len(group.items):  # a learning-rate schedule should not take 500 lines
        return textwrap.fill(
            ", ".join(numbers) + ",",
            WIDTH,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(f"{indent}{lay_out(item, indent, len(indent) + len(','))}," for item in group.items)


def _on_one_line(node: Node, room: int) -> str | None:
    """Gives up as soon as ``room`` is used, which keeps the whole layout linear in the size of the tree."""
    match node:
        case Atom(text):
            return text if len(text) <= room and "\n" not in text else None
        case Chain(parts):
            line, separator, closing = "", "", ""
        case Group(line, parts, closing):
            separator = ", "
            if node.is_tuple and len(parts) == 1:
                closing = "," + closing
        case _:
            return None
    for index, part in enumerate(parts):
        line += separator if index else ""
        piece = _on_one_line(part, room - len(line) - len(closing))
        if piece is None:
            return None
        line += piece
    return line + closing if len(line) + len(closing) <= room else None
