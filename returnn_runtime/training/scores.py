"""What steps measure, and its sums over an epoch."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple


class Measure(NamedTuple):
    """One step's part of a score, which is the sum of `total` over the sum of `count`. Both may be tensors at first."""

    total: Any
    count: Any = 1
    is_loss: bool = False
    is_divided: bool = False
    """Whether the step itself divides by `count`."""

    @property
    def value(self) -> float:
        # An error rate over nothing is no sign of a broken model; a loss divided by nothing is.
        return _ratio(self.total, self.count) if self.count or self.is_divided else float(self.total)


class Scores:
    """With `with_exp`, each loss also gives `<name>:exp`, its perplexity."""

    def __init__(self, *, with_exp: bool = False) -> None:
        self._with_exp = with_exp
        self._sums: dict[str, list[Any]] = {}

    def add(self, measures: Mapping[str, Measure]) -> None:
        for name, (total, count, is_loss, _) in measures.items():
            sums = self._sums.get(name) or self._sums.setdefault(name, [0.0, 0.0, is_loss])
            sums[0] += total
            sums[1] += count

    def means(self) -> dict[str, float]:
        means = {name: _ratio(total, count) for name, (total, count, _) in self._sums.items()}
        losses = sorted(name for name, (*_, is_loss) in self._sums.items() if is_loss and self._with_exp)
        return means | {f"{name}:exp": _exp(means[name]) for name in losses}

    def state_dict(self) -> dict[str, list[Any]]:
        return {name: list(sums) for name, sums in self._sums.items()}

    def load_state_dict(self, state: Mapping[str, list[Any]]) -> None:
        self._sums = {name: list(sums) for name, sums in state.items()}


def format_scores(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items())


def _ratio(total: float, count: float) -> float:
    return total / count if count else math.nan


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf
