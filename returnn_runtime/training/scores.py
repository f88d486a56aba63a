"""Losses, summed over the steps of an epoch."""

import math
from collections.abc import Mapping

from returnn_runtime.frontend import Loss


class Scores:
    """With `with_exp`, each loss that is not an error also gives `<name>:exp`, its perplexity."""

    def __init__(self, *, with_exp: bool = False) -> None:
        self._with_exp = with_exp
        self._sums: dict[str, list[float]] = {}
        self._exponentiated: set[str] = set()

    def add(self, name: str, total: float, count: float) -> None:
        sums = self._sums.setdefault(name, [0.0, 0.0])
        sums[0] += total
        sums[1] += count

    def add_losses(self, losses: Mapping[str, Loss]) -> dict[str, float]:
        """Count one step, and return that step's own scores."""
        step = {}
        for name, loss in losses.items():
            total, count = loss.total.item(), loss.count.item()
            self.add(name, total, count)
            # An error rate over nothing is no sign of a broken model; a loss divided by nothing is.
            step[name] = _ratio(total, count) if count or (loss.is_trained and loss.use_normalized_loss) else total
            if self._with_exp and not loss.as_error:
                self._exponentiated.add(name)
        return step

    def means(self) -> dict[str, float]:
        means = {name: _ratio(total, count) for name, (total, count) in self._sums.items()}
        return means | {f"{name}:exp": _exp(means[name]) for name in sorted(self._exponentiated)}


def format_scores(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items())


def _ratio(total: float, count: float) -> float:
    return total / count if count else math.nan


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf
