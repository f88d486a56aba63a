"""The cheapest way from a reference to a hypothesis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from returnn_runtime.errors import DataError

Pair = tuple[str | None, str | None]
"""What was said and what was recognized. None stands for an insertion's first and a deletion's second."""

MAX_CELLS = 1 << 31  # a byte each: two texts of 46,000 tokens


class Costs(NamedTuple):
    substitution: int
    gap: int


SCLITE = Costs(substitution=4, gap=3)
FEWEST_EDITS = Costs(substitution=1, gap=1)

_BOTH, _INSERTION, _DELETION = range(3)


def align(reference: Sequence[str], hypothesis: Sequence[str], costs: Costs = SCLITE) -> list[Pair]:
    """Of equally cheap ways, the one that sclite takes. Libraries take others, which gives other counts."""
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    if len(reference) * len(hypothesis) > MAX_CELLS:
        raise DataError(f"Texts of {len(reference)} and {len(hypothesis)} tokens are too long to align. Split them.")
    moves, pairs = _best_moves(reference, hypothesis, costs), list[Pair]()
    row, column = len(reference), len(hypothesis)
    while row or column:
        move = moves.item(row, column)
        row, column = row - (move != _INSERTION), column - (move != _DELETION)
        pairs.append(
            (None if move == _INSERTION else reference[row], None if move == _DELETION else hypothesis[column])
        )
    return pairs[::-1]


def _best_moves(reference: Sequence[str], hypothesis: Sequence[str], costs: Costs) -> np.typing.NDArray[np.uint8]:
    """The last move of the cheapest way to each pair of beginnings."""
    ids = {token: number for number, token in enumerate(hypothesis)}
    heard = np.array([ids[token] for token in hypothesis], np.int64)
    moves = np.full((len(reference) + 1, len(hypothesis) + 1), _DELETION, np.uint8)
    moves[0] = _INSERTION
    # Each total is kept less one gap per column. That makes insertions free, and so a running minimum.
    totals = np.zeros(len(hypothesis) + 1, np.int64)
    for row, token in zip(moves[1:, 1:], reference, strict=True):
        by_both = totals[:-1] + np.where(heard == ids.get(token, -1), -costs.gap, costs.substitution - costs.gap)
        totals += costs.gap
        np.minimum(totals[1:], by_both, out=totals[1:])
        np.minimum.accumulate(totals, out=totals)
        row[totals[1:] == totals[:-1]] = _INSERTION
        row[totals[1:] == by_both] = _BOTH
    return moves
