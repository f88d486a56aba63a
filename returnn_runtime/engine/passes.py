"""One pass over a dataset: its steps, and what becomes of their numbers."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from returnn_runtime.batching import Padded
from returnn_runtime.engine.learner import Learner
from returnn_runtime.frontend import RunCtx
from returnn_runtime.monitoring.monitor import Monitor
from returnn_runtime.monitoring.progress import Progress
from returnn_runtime.training.finite import FiniteCheck
from returnn_runtime.training.position import Position
from returnn_runtime.training.readout import Readout, StepReport
from returnn_runtime.training.scores import Scores, format_scores
from returnn_runtime.training.step import Step
from returnn_runtime.training.user_state import copied


class Pass(ExitStack):
    """Over the dataset `name`. It trains if that is "train"."""

    def __init__(self, learner: Learner, monitor: Monitor, epoch: int, name: str) -> None:
        super().__init__()
        self._learner, self._monitor, self._epoch, self._name = learner, monitor, epoch, name
        self._is_training, options = name == "train", learner.options
        self._function = options.function(is_training=self._is_training)
        self._user_state = learner.user_state if self._is_training else copied(learner.user_state)
        self._check = FiniteCheck(stops=options.optimizers.updater.stop_on_nonfinite_train_score)
        self._scores = Scores(with_exp=options.calculate_exp_loss)
        self._readout = Readout(learner.device, self._receive)
        self._progress = self.enter_context(Progress(f"Epoch {epoch} {name}", self._describe))
        self._started = time.monotonic()
        self._share: float | None = 0.0
        self._checked_size = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def step(self, batch: Padded) -> bool:
        """True if an optimizer was updated."""
        learner, is_training = self._learner, self._is_training
        rate = learner.optimizers.rate if is_training else None
        report = StepReport(Position(self._epoch, learner.step, batch.progress), batch.tags, batch.lengths, rate)
        context = RunCtx(stage="train_step", train_flag=is_training, step=learner.step, epoch=self._epoch)
        step = Step(report, context, learner.optimizers.updaters, learner.precision, self._user_state)
        step.run(self._function, learner.model, learner.extern_data.fill(batch))
        self._readout.push(report)
        if is_training and len(self._user_state) != self._checked_size:  # now, and not when the first save is due
            learner.packed_user_state()
            self._checked_size = len(self._user_state)
        if is_training:
            learner.step, self._share = learner.step + 1, batch.progress
            learner.optimizers.move_to(Position(self._epoch, learner.step, self._share))
        return step.has_updated

    def scores(self) -> dict[str, float]:
        self._readout.drain()
        return self._scores.means()

    def state_dict(self) -> dict[str, Any]:
        self._readout.drain()
        return {"scores": self._scores.state_dict(), "seconds": self.seconds, "share": self._share}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._scores.load_state_dict(state["scores"])
        self._started, self._share = time.monotonic() - state["seconds"], state["share"]
        self._learner.optimizers.move_to(Position(self._epoch, self._learner.step, self._share))

    def _receive(self, report: StepReport) -> None:
        self._monitor.step(self._name, report)
        if self._is_training:
            self._check(report)
        self._scores.add(report.measures)
        self._progress.show(report.position.progress)

    def _describe(self) -> str:
        return format_scores(self._scores.means())
