"""Stopping a training that has produced inf or nan, before any of it is saved."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import torch

from returnn_runtime.errors import TrainingError
from returnn_runtime.log import logger
from returnn_runtime.training.readout import StepReport
from returnn_runtime.training.scores import format_scores

_MOST_BATCHES_NAMED = 64


class FiniteCheck:
    """Names the sequences to blame: those of the step for a score, and those of the whole update for a gradient."""

    def __init__(self, *, stops: bool) -> None:
        """Unless it `stops` the training, it warns of the first fault."""
        self._stops, self._has_warned = stops, False
        self._since_update: deque[Any] = deque(maxlen=_MOST_BATCHES_NAMED)

    def __call__(self, report: StepReport) -> None:
        self._since_update.append(report.tags)
        if not self._has_warned and (fault := self._fault(report)):
            if self._stops:
                raise TrainingError(f"{fault}\nThis state is not saved.")
            logger.warning("%s", fault)
            self._has_warned = True
        if report.gradient_norms:
            self._since_update.clear()

    def _fault(self, report: StepReport) -> str | None:
        for measure in report.measures.values():
            if not math.isfinite(measure.value):
                has_finite_losses = all(math.isfinite(m.value) for m in report.measures.values() if m.is_loss)
                blamed = self._since_update if has_finite_losses and self._stops else [report.tags]
                return _blame(report, format_scores(report.values()), blamed)
        for name, norm in report.gradient_norms.items():
            if not math.isfinite(norm):
                return _blame(report, f"the gradient of {name}", self._since_update)
        return None


def ensure_finite(model: torch.nn.Module, optimizers: Iterable[torch.optim.Optimizer]) -> None:
    """Raise a `TrainingError` if the state is not worth saving. Only constants, such as masks, may be infinite."""
    broken = [name for name, buffer in model.named_buffers() if buffer.isnan().any()]
    states = [optimizer.state for optimizer in optimizers]
    for name, param in model.named_parameters():
        kept = [value for state in states for value in state.get(param, {}).values()]
        if (param.requires_grad or kept) and not _all_finite([param, *kept]):
            broken.append(name)
    if broken:
        raise TrainingError(
            f"Training has left inf or nan in {', '.join(broken[:5])} ({len(broken)} in all) or in their optimizer "
            "state, so it is not saved. Try a lower learning rate or gradient_clip_global_norm."
        )


def _all_finite(values: Iterable[Any]) -> bool:
    return all(value.isfinite().all() for value in values if isinstance(value, torch.Tensor) and not value.is_sparse)


def _blame(report: StepReport, what: str, batches: Iterable[Any]) -> str:
    return (
        f"Epoch {report.position.epoch}, step {report.position.step} gave inf or nan: {what}. "
        f"The sequences: {', '.join(tag for tags in batches for tag in tags)}"
    )
