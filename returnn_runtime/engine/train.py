"""The training loop."""

import logging
import math
import time
from collections.abc import Callable, Mapping

import torch

from returnn_runtime.batching import Padded
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config import call_user
from returnn_runtime.engine.inputs import Input, Inputs, Wanted
from returnn_runtime.engine.model import load_model, select_device
from returnn_runtime.engine.options import Function, TrainOptions
from returnn_runtime.engine.provenance import machine_facts, runtime_version
from returnn_runtime.engine.resume import find_start
from returnn_runtime.engine.upkeep import delete_old_models
from returnn_runtime.errors import ConfigError, TrainingError
from returnn_runtime.formats.torch_file import load_torch_file
from returnn_runtime.frontend import RunCtx
from returnn_runtime.log import logger
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.history import History
from returnn_runtime.training.schedule import Schedule
from returnn_runtime.training.scores import Scores, format_scores
from returnn_runtime.training.seeding import seed_generators
from returnn_runtime.training.state import describe_optimizer, ensure_finite, restore_optimizer
from returnn_runtime.training.updater import Position, Updater


def train(options: TrainOptions, on_saved: Callable[[int], object] = lambda epoch: None) -> None:
    """Train up to `num_epochs`. `on_saved` is told each epoch from which a new process could continue."""
    data = options.data
    extern_data = ExternData(data.extern_data, select_device(options.model.device))
    with Inputs(data, extern_data, options.model.random_seed, data.loading.workers()) as inputs:
        loaders = {wanted.name: inputs.open(wanted) for wanted in training_data(options)}
        Training(options, loaders, extern_data).run(on_saved)


def training_data(options: TrainOptions) -> list[Wanted]:
    return [
        Wanted(name, spec, is_top_level=name not in options.eval_datasets, is_for_training=name == "train")
        for name, spec in options.datasets.items()
    ]


class Training:
    """A model with its optimizer, schedule and checkpoints, at the point where the last run left them."""

    def __init__(self, options: TrainOptions, inputs: Mapping[str, Input], extern_data: ExternData) -> None:
        self.options, self.inputs, self.extern_data = options, inputs, extern_data
        self.storage = storage = options.model.storage
        self.keep_policy = KeepPolicy.from_option(storage.cleanup_old_models) if storage.cleanup_old_models else None
        self.checkpoints = Checkpoints(storage.model) if storage.model else None
        if not self.checkpoints:
            logger.warning('config["model"] is not set, so no checkpoint will be saved.')
        self.history = History.recover(storage.learning_rate_file)
        self.start = start = find_start(options, self.checkpoints, self.history)
        self.history.forget_after(start.epochs_done)
        self.schedule = Schedule(options.schedule, self.history.epochs)
        loaded = load_model(options.model, start.model, extern_data.device)
        self.model, self.step = loaded.module, loaded.steps_done
        self.updater = Updater(options.updater, self.model, options.schedule.learning_rate)
        if start.optimizer_file:
            content = load_torch_file(start.optimizer_file, weights_only=options.model.torch_load_weights_only)
            restore_optimizer(self.updater.optimizer, self.model, content, str(start.optimizer_file))

    def run(self, on_saved: Callable[[int], object]) -> None:
        done, last = self.start.epochs_done, self.storage.num_epochs
        if self.start.is_resumed:
            logger.info("Continuing after epoch %d, at step %d", done, self.step)
            on_saved(done)
            if self.history.has_scores(done, "train"):
                self._conclude(done)
        for epoch in range(done + 1, last + 1):
            self.train_epoch(epoch)
            if self.checkpoints and (epoch % self.storage.save_interval == 0 or epoch == last):
                self._save(self.checkpoints, epoch)
                on_saved(epoch)
            self._conclude(epoch)
        logger.info("Training is complete: %d epochs, %d steps", last, self.step)

    def train_epoch(self, epoch: int) -> None:
        started, first_step, facts = time.monotonic(), self.step, machine_facts(self.extern_data.device)
        self.updater.begin_epoch(self.schedule.rate_for(epoch), Position(epoch, self.step))
        facts.update(global_train_step=first_step, effective_learning_rate=self.updater.rate)
        logger.info("Epoch %d of %d, learning rate %.4g", epoch, self.storage.num_epochs, self.updater.rate)
        seed_generators(epoch, self.step, self.options.model.random_seed)
        self.model.train()
        self._call_hook(self.options.epoch_start, epoch, "train")
        scores = Scores(with_exp=self.options.calculate_exp_loss)
        for batch in self.inputs["train"].epoch(epoch):
            self._train_step(batch, Position(epoch, self.step, batch.progress), scores)
            self.step += 1
            self.updater.move_to(Position(epoch, self.step, batch.progress))
        steps, seconds = self.step - first_step, time.monotonic() - started
        facts.update(global_train_step_end=self.step, epoch_num_train_steps=steps, epoch_train_time_secs=round(seconds))
        self.history.record(epoch, "train", scores.means(), **facts)
        logger.info("Epoch %d train: %s (%d steps in %.1f s)", epoch, format_scores(scores.means()), steps, seconds)
        self._call_hook(self.options.epoch_end, epoch, "train")

    def _train_step(self, batch: Padded, position: Position, scores: Scores) -> None:
        context = self._call_step(batch, position.epoch)
        values = scores.add_losses(context.losses)
        self._check_finite(values, batch, position)
        if self.updater.backward(context.objective(), position):
            norms = self.updater.update()
            self._check_finite(norms, batch, position)
            for name, norm in norms.items():
                scores.add(name, norm, 1)
        if logger.isEnabledFor(logging.DEBUG):
            progress = "" if batch.progress is None else f" ({batch.progress:.0%})"
            logger.debug("Epoch %d, step %d%s: %s", position.epoch, position.step, progress, format_scores(values))

    def _save(self, checkpoints: Checkpoints, epoch: int) -> None:
        ensure_finite(self.model, self.updater.optimizer)
        optimizer = describe_optimizer(self.updater.optimizer, self.model, self.options.updater.optimizer)
        checkpoints.save(
            epoch,
            self.model.state_dict(),
            optimizer | {"history": self.history.state_dict()},
            step=self.step,
            effective_learning_rate=self.updater.rate,
            returnn_version=runtime_version(),
        )
        logger.info("Saved %s", checkpoints.model_file(epoch))

    def _conclude(self, epoch: int) -> None:
        """What follows the save. A resumed run repeats this, and so does what the last one did not get to."""
        for number, name in enumerate(self.inputs):
            if name != "train" and not self.history.has_scores(epoch, name):
                seed_generators(epoch, self.step, self.options.model.random_seed, number)
                self.evaluate(epoch, name)
        if self.checkpoints and self.checkpoints.model_file(epoch).exists():
            self.checkpoints.drop_old_optimizer(epoch)
        if self.checkpoints and self.keep_policy:
            delete_old_models(self.checkpoints, self.keep_policy, self.history, up_to=epoch)

    def evaluate(self, epoch: int, name: str) -> None:
        self.model.eval()
        self._call_hook(self.options.epoch_start, epoch, name)
        scores = Scores(with_exp=self.options.calculate_exp_loss)
        with torch.no_grad():
            for batch in self.inputs[name].epoch(epoch):
                scores.add_losses(self._call_step(batch, epoch, train_flag=False).losses)
        if not scores.means():
            raise ConfigError(f"train_step marked no loss on the dataset {name!r}, so there is nothing to evaluate.")
        self.history.record(epoch, name, scores.means())
        logger.info("Epoch %d %s: %s", epoch, name, format_scores(scores.means()))
        self._call_hook(self.options.epoch_end, epoch, name)

    def _call_step(self, batch: Padded, epoch: int, *, train_flag: bool = True) -> RunCtx:
        context = RunCtx(stage="train_step", train_flag=train_flag, step=self.step, epoch=epoch)
        with context.active():
            call_user(self.options.train_step, model=self.model, extern_data=self.extern_data.fill(batch))
        return context

    def _call_hook(self, hook: Function | None, epoch: int, dataset_name: str) -> None:
        if hook:
            call_user(hook, epoch=epoch, step=self.step, model=self.model, dataset_name=dataset_name)

    def _check_finite(self, values: Mapping[str, float], batch: Padded, position: Position) -> None:
        if self.options.stop_on_nonfinite_train_score and not all(map(math.isfinite, values.values())):
            raise TrainingError(
                f"Epoch {position.epoch}, step {position.step} gave inf or nan: {format_scores(values)}. "
                f"This state is not saved. The sequences of the batch: {', '.join(batch.tags)}"
            )
