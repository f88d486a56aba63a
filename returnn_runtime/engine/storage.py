"""What a training keeps on disk, and when: checkpoints, snapshots between them, and its scores."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from returnn_runtime.config.keys import WITHOUT_EFFECT_ON_RESULTS
from returnn_runtime.config.record import edits, record_settings
from returnn_runtime.engine.learner import Learner
from returnn_runtime.engine.options import TrainOptions
from returnn_runtime.engine.provenance import runtime_version
from returnn_runtime.formats.torch_file import load_torch_file
from returnn_runtime.log import logger
from returnn_runtime.supervisor import Link
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.history import History
from returnn_runtime.training.snapshots import Snapshots


class Storage:
    """A record of `settings` goes into each file. Without config["model"] only scores are kept."""

    def __init__(self, options: TrainOptions, settings: Mapping[str, Any], link: Link) -> None:
        self._options, self._link = options.model.storage, link
        self._weights_only = options.model.torch_load_weights_only
        self._settings = record_settings({key: settings[key] for key in settings.keys() - WITHOUT_EFFECT_ON_RESULTS})
        cleanup, prefix = self._options.cleanup_old_models, self._options.model
        self._keep_policy = KeepPolicy.from_option(cleanup) if cleanup else None
        self.checkpoints = Checkpoints(prefix) if prefix else None
        self.snapshots = Snapshots(prefix) if prefix else None
        if not prefix:
            logger.warning('config["model"] is not set, so no checkpoint will be saved.')
        self.history = History.recover(self._options.learning_rate_file)
        self.base_epoch = 0
        """The epoch of the checkpoint that a snapshot follows on."""
        self._seconds = options.run.save_state_every_seconds or float("inf")
        self._last_save = time.monotonic()

    def read(self, file: Path) -> dict[str, Any]:
        return load_torch_file(file, weights_only=self._weights_only)

    def log_edits(self, saved: Mapping[str, Any]) -> None:
        if lines := edits(saved.get("settings", self._settings), self._settings):
            logger.warning("The config has changed since this state was saved:\n  %s", "\n  ".join(lines))

    def wants_checkpoint(self, epoch: int) -> bool:
        is_due = epoch % self._options.save_interval == 0 or epoch == self._options.num_epochs
        return self.checkpoints is not None and is_due and epoch > self.base_epoch

    def save_checkpoint(self, learner: Learner, epoch: int) -> None:
        assert self.checkpoints and self.snapshots
        with self._link.saving():
            self.snapshots.wait()  # or a kill after the last checkpoint could leave its partial file for ever
            model, optimizer = learner.state_dicts()
            facts = {"effective_learning_rate": learner.optimizers.rate, "returnn_version": runtime_version()}
            self.checkpoints.save(epoch, model, optimizer | self._records(), step=learner.step, **facts)
            self.snapshots.delete()
        self.base_epoch, self._last_save = epoch, time.monotonic()
        logger.info("Saved %s", self.checkpoints.model_file(epoch))
        self._link.saved(learner.step)

    def wants_snapshot(self) -> bool:
        is_due = time.monotonic() - self._last_save >= self._seconds
        return is_due and self.snapshots is not None and not self.snapshots.is_writing

    def save_snapshot(self, learner: Learner, epoch: int, within: Mapping[str, Any] | None, *, waits: bool) -> None:
        """`within` is the state of the epoch itself, or None after its end, when its checkpoint may serve."""
        if not self.snapshots or epoch <= self.base_epoch:
            return
        with self._link.saving():
            model, optimizer = learner.state_dicts()
            place = {"base_epoch": self.base_epoch, "epoch": epoch, "step": learner.step, "within": within}
            content = place | {"model": model, "optimizer": optimizer} | self._records()
            on_saved = partial(self._announce, epoch, learner.step)
            if waits:
                self.snapshots.save(content)
                on_saved()
            else:
                self.snapshots.save_in_background(content, on_saved)
        self._last_save = time.monotonic()

    def tidy(self, epoch: int) -> None:
        """Once `epoch` has all its scores. Until the end, the checkpoint before the last stays, to fall back on."""
        if not self.checkpoints:
            return
        is_over, latest = epoch == self._options.num_epochs, self.checkpoints.epochs(epoch)[-2:]
        for saved in () if self._options.apply_cleanup_old_models_to_optim_states else latest:
            if is_over or saved - 2 not in latest:
                self.checkpoints.drop_old_optimizer(saved)
        if policy := self._keep_policy:
            policy = policy if is_over else replace(policy, keep_last_n=max(policy.keep_last_n, 2))
            self.checkpoints.prune(policy, self.history, up_to=epoch)

    def close(self) -> None:
        if self.snapshots:
            self.snapshots.wait()

    def _records(self) -> dict[str, Any]:
        return {"history": self.history.state_dict(), "settings": self._settings}

    def _announce(self, epoch: int, step: int) -> None:
        assert self.snapshots
        logger.info("Saved %s, in epoch %d before step %d", self.snapshots.file, epoch, step)
        self._link.saved(step)
