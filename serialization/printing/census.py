"""Which objects of a file need a variable, and which are part of a cycle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from serialization import tree
from serialization.tree import Atom, Body, Node, Shared


class Census:
    def __init__(self, roots: Iterable[Node]) -> None:
        self.captured: set[Shared] = set()  # which a function's body refers to by name
        self.cyclic: set[Shared] = set()
        self._uses: Counter[Shared] = Counter()
        self._open: dict[Shared, int] = {}  # those whose cycles are not all known yet, in order
        for root in roots:
            self._visit(root)

    def needs_variable(self, node: Shared) -> bool:
        return node in self.cyclic or node in self.captured or (node.has_identity and self._uses[node] > 1)

    def _visit(self, node: Node) -> float:
        """The position of the first open object that `node` leads to, as in Tarjan's algorithm."""
        if isinstance(node, Body):
            self.captured.update(part for part in node.outer.values() if isinstance(part, Shared))
        if isinstance(node, Shared):
            self._uses[node] += 1
            if self._uses[node] > 1:
                return self._open.get(node, _NONE)
            self._open[node] = len(self._open)
        earliest = _NONE
        for part in tree.children(node):
            if type(part) is not Atom:
                earliest = min(earliest, self._visit(part))
        if not isinstance(node, Shared) or earliest < (position := self._open[node]):
            return earliest
        while len(self._open) > position:
            member, _ = self._open.popitem()
            if earliest == position:
                self.cyclic.add(member)
        return _NONE


_NONE = float("inf")
