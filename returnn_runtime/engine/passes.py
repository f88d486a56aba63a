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
from returnn_runtime.training.scores import Measure, Scores, format_scores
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
        self._progress = self.enter_context(
            Progress(f"Epoch {epoch} {name}", self._describe, may_draw=not learner.team.rank)
        )
        self._started = time.monotonic()
        self._share: float | None = 0.0
        self._checked_size = self.steps_done = self._updates_done = 0
        self.is_at_boundary = True

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def step(self, batch: Padded) -> None:
        learner, is_training = self._learner, self._is_training
        rate = learner.optimizers.rate if is_training else None
        report = StepReport(Position(self._epoch, learner.step, batch.progress), batch.tags, batch.lengths, rate)
        context = RunCtx(stage="train_step", train_flag=is_training, step=learner.step, epoch=self._epoch)
        step = Step(report, context, learner.optimizers.updaters, learner.precision, self._user_state, learner.team)
        step.run(self._function, learner.model, learner.extern_data.fill(batch))
        self._readout.push(report)
        if is_training and len(self._user_state) != self._checked_size:  # now, and not when the first save is due
            learner.packed_user_state()
            self._checked_size = len(self._user_state)
        if is_training:
            learner.step, self._share = learner.step + 1, batch.progress
            self.steps_done, self._updates_done = self.steps_done + 1, self._updates_done + step.has_updated
            self.is_at_boundary = step.has_updated or learner.optimizers.is_idle
            if step.has_updated:
                learner.team.after_update(self._updates_done, learner.model, learner.optimizers)
            learner.optimizers.move_to(Position(self._epoch, learner.step, self._share))

    def scores(self) -> dict[str, float]:
        self._readout.drain()
        return self._scores.means()

    def scores_of_all_ranks(self) -> dict[str, float]:
        joined = Scores(with_exp=self._learner.options.calculate_exp_loss)
        for own in self._learner.team.share(self.state_dict()["scores"]):
            joined.add({name: Measure(*sums) for name, sums in own.items()})
        return joined.means()

    def state_dict(self) -> dict[str, Any]:
        self._readout.drain()
        counts = {"steps": self.steps_done, "updates": self._updates_done}
        return {"scores": self._scores.state_dict(), "seconds": self.seconds, "share": self._share, **counts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._scores.load_state_dict(state["scores"])
        self._started, self._share = time.monotonic() - state["seconds"], state["share"]
        self.steps_done, self._updates_done = state["steps"], state["updates"]
        self._learner.optimizers.move_to(Position(self._epoch, self._learner.step, self._share))

    def _receive(self, report: StepReport) -> None:
        self._monitor.step(self._name, report)
        if self._is_training:
            self._check(report)
        self._scores.add(report.measures)
        self._progress.show(report.position.progress)

    def _describe(self) -> str:
        return format_scores(self._scores.means())
