"""Compares what a training has done with what the recipe now asks of it, and finds where it can go on from."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from typing import NamedTuple

from jobs.returnn import scores
from jobs.returnn.epochs import Plan, checkpoint_name, name_epochs, optimizer_name, stored_epochs
from returnn_runtime.formats.atomic import atomic_path

_RECORD = "output/trained.json"  # among the outputs, which the clean-up spares and an import takes along
_RECORD_VERSION = 1
_MODELS = "output/models"
_SNAPSHOT = f"{_MODELS}/epoch.resume.pt"
_FINAL_SCORES = "output/learning_rates"


class _Completion(NamedTuple):
    """What was asked of the last run that got to its end."""

    num_epochs: int
    checkpoints: list[int]


@dataclass(frozen=True)
class TrainingDirectory:
    """`score_file` is where the runtime keeps its scores. Names start at `path`, the job's directory."""

    path: str
    score_file: str
    plan: Plan

    def record_completion(self) -> None:
        """The checkpoints cannot tell what was asked, since people delete them to free space."""
        record = {"version": _RECORD_VERSION, **_Completion(self.plan.num_epochs, self.plan.expected)._asdict()}
        with atomic_path(self / _RECORD) as partial:
            partial.write_text(json.dumps(record) + "\n", encoding="utf-8")

    def shortfall(self) -> str | None:
        """How a completed run differs from the plan, and what putting that right takes. Reads one small file if not."""
        if (completed := self._completed()) is None:
            return None
        trained, wanted = completed.num_epochs, self.plan.num_epochs
        if trained != wanted:
            setting = f"num_epochs={trained}, but the recipe has num_epochs={wanted}"
        elif self._never_kept(completed):
            setting = "another keep_epochs, save_interval or cleanup_old_models than the recipe has"
        else:
            return None
        return f"The training finished with {setting}. {self._way_on()}{self._caveat()}"

    def scores_at_hand(self) -> str:
        """The clean-up of a finished job deletes the runtime's own file."""
        return self.score_file if os.path.exists(self / self.score_file) else _FINAL_SCORES

    def has_lost_its_end(self) -> bool:
        """Whether the training is past the last epoch of the plan, and has no checkpoint of that."""
        stored = stored_epochs(self / _MODELS)
        return self.plan.num_epochs < max(stored, default=0) and self.plan.num_epochs not in stored

    def has_overshot(self) -> bool:
        """Whether the last epoch is stored, and its scores are complete because a later one has some too."""
        last = self.plan.num_epochs
        return (self._last_scored() or 0) > last and not self._absent({last})

    def files_to_resume_from(self) -> dict[str, str]:
        # The runtime itself sets the state within an epoch aside, if that does not follow on the last checkpoint.
        can_go_on = os.path.exists(self / _SNAPSHOT) and not self._irrecoverable() and not self.has_overshot()
        within = {_SNAPSHOT: _SNAPSHOT} if can_go_on else {}
        if not (last := self._resume_epoch()):
            return within
        # Deleted checkpoints are named too: what was made from them stays valid.
        names = (name(epoch) for epoch in range(1, last + 1) for name in (checkpoint_name, optimizer_name))
        carried = {f"{_MODELS}/{name}": f"{_MODELS}/{name}" for name in names}
        if not os.path.isabs(self.score_file):
            carried[self.score_file] = self.scores_at_hand()
        return carried | within

    def _resume_epoch(self) -> int | None:
        if self._irrecoverable():
            return None
        if self.has_overshot():
            return self.plan.num_epochs
        limit = min(self.plan.num_epochs, self._last_scored() or 0)
        stored = sorted((epoch for epoch in stored_epochs(self / _MODELS) if epoch <= limit), reverse=True)
        return next((epoch for epoch in stored if os.path.exists(self / f"{_MODELS}/{optimizer_name(epoch)}")), None)

    def _way_on(self) -> str:
        if (epoch := self._resume_epoch()) == self.plan.num_epochs:
            return f"It can end at epoch {epoch}, without training."
        if epoch:
            return f"It can go on after epoch {epoch}."
        kind = f"of {name_epochs(lost)}" if (lost := self._irrecoverable()) else "with its optimizer file and scores"
        return f"It has no checkpoint {kind}, so it would have to start again from epoch 1."

    def _caveat(self) -> str:
        if not (lost := self._lost_choices()):
            return ""
        return f" By the scores so far, a job chooses {name_epochs(lost)}, and fails without that checkpoint."

    def _irrecoverable(self) -> list[int]:
        """The epochs that the plan asks for, and that only a new training can give."""
        completed = self._completed()
        epochs = set(self._never_kept(completed) if completed else ())
        if self.has_lost_its_end():
            epochs.add(self.plan.num_epochs)
        if self.has_overshot():  # no epoch is left that could be better
            epochs.update(set(self._lost_choices()).intersection(self.plan.saved))
        return sorted(epochs)

    def _lost_choices(self) -> list[int]:
        """The cleanup spares the best of all epochs, which need not be the best up to a lowered `num_epochs`."""
        path, stored, chosen = self / self.scores_at_hand(), stored_epochs(self / _MODELS), set()
        for key, index in self.plan.choices:
            with contextlib.suppress(OSError, LookupError, ValueError):  # the job that chooses will say what is wrong
                chosen.add(scores.ranked_epoch(path, key, index, stored=stored, up_to=self.plan.num_epochs))
        return sorted(chosen - stored)

    def _never_kept(self, completed: _Completion) -> list[int]:
        newly_asked = set(self.plan.expected).difference(completed.checkpoints)
        return self._absent({epoch for epoch in newly_asked if epoch <= completed.num_epochs})

    def _completed(self) -> _Completion | None:
        try:
            with open(self / _RECORD, "rb") as file:
                record = json.load(file)
        except (FileNotFoundError, ValueError):  # i6_core and earlier releases leave none
            trained = scores.last_epoch(self / _FINAL_SCORES)
            return _Completion(trained, self.plan.expected) if trained else None
        if record["version"] > _RECORD_VERSION:
            raise ValueError(f"{self / _RECORD} was written by a newer Merope. Upgrade to use this training.")
        return _Completion(record["num_epochs"], record["checkpoints"])

    def _last_scored(self) -> int | None:
        return scores.last_epoch(self / self.scores_at_hand())

    def _absent(self, epochs: set[int]) -> list[int]:
        return sorted(epoch for epoch in epochs if not os.path.exists(self / f"{_MODELS}/{checkpoint_name(epoch)}"))

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)
