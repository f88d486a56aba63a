"""The training loop."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile
from typing import Any

import torch

from returnn_runtime.config import call_user
from returnn_runtime.distributed.team import Team, Wish
from returnn_runtime.engine.inputs import Input, Inputs, Wanted
from returnn_runtime.engine.learner import Learner
from returnn_runtime.engine.model import Origin, load_model, select_device
from returnn_runtime.engine.options import Function, TrainOptions
from returnn_runtime.engine.passes import Pass
from returnn_runtime.engine.provenance import machine_facts, peak_memory
from returnn_runtime.engine.resume import Break, find_break, find_start
from returnn_runtime.engine.stages import Stages
from returnn_runtime.engine.storage import Storage
from returnn_runtime.engine.teams import team_for
from returnn_runtime.engine.walk import EpochWalk
from returnn_runtime.errors import ConfigError, Interrupted
from returnn_runtime.log import logger
from returnn_runtime.modules.bridge import for_user
from returnn_runtime.monitoring.monitor import Monitor, MonitorOptions
from returnn_runtime.supervisor import Link
from returnn_runtime.training.interruption import StopRequest
from returnn_runtime.training.position import Position
from returnn_runtime.training.schedule import Schedule
from returnn_runtime.training.scores import format_scores
from returnn_runtime.training.seeding import restore_generators, seed_generators


def train(settings: MutableMapping[str, Any], link: Link) -> None:
    """Train up to `num_epochs`, or raise `Interrupted`."""
    with team_for(settings, link) as team, Training(settings, link, team) as training:
        training.prepare()
        training.run()


def training_data(options: TrainOptions) -> list[Wanted]:
    return [
        Wanted(name, spec, is_top_level=name not in options.eval_datasets, is_for_training=name == "train")
        for name, spec in options.datasets.items()
    ]


class Training(ExitStack):
    """A rehearsal overrides `adjust` and `open_inputs`."""

    def __init__(self, settings: MutableMapping[str, Any], link: Link, team: Team) -> None:
        super().__init__()
        self._link, self._team, self._stop = link, team, StopRequest()
        self.stages = self.enter_context(Stages(settings, self.open_inputs, self.adjust))
        self.options = options = self.stages.first
        self.extern_data = options.data.inputs(select_device(options.model.device))
        self.storage = self.enter_context(closing(Storage(options, settings, link, team)))

    def adjust(self, options: TrainOptions) -> TrainOptions:
        return options

    @contextmanager
    def open_inputs(self, options: TrainOptions) -> Iterator[Mapping[str, Input]]:
        workers = options.data.loading.workers()
        with Inputs(options.data, self.extern_data, options.model.random_seed, workers, self._team) as inputs:
            yield {wanted.name: inputs.open(wanted) for wanted in training_data(options)}

    def prepare(self) -> None:
        """Get to where the last run stopped."""
        storage, stages = self.storage, self.stages
        start = find_start(self.options, storage)
        found = find_break(self.options, storage, stages)
        self._pause = found if found and found.within else None
        self.epochs_done = (found or start).epochs_done
        self._is_resumed = start.is_resumed or found is not None
        storage.history.forget_after(self.epochs_done)
        storage.history.epochs = self._team.share(storage.history.epochs)[0]
        self._schedule = Schedule(stages.schedule, storage.history.epochs)
        stages.enter(found.epoch if found else max(self.epochs_done, 1))
        self.learner = self._new_learner(start.model)
        if self._pause:  # the rest is loaded after `epoch_start`, which is to see the model as it did before
            self.learner.step = self._pause.content["step"]
        elif found:
            self.learner.load_snapshot(found.content, found.file)
        elif start.optimizer_file:
            content = storage.read(start.optimizer_file)
            self.learner.load_optimizer_file(content, str(start.optimizer_file))
            if start.is_resumed:
                storage.log_edits(content)
        shown = MonitorOptions() if self._team.rank else self.options.run.monitor
        self._monitor = self.enter_context(Monitor(shown, self.learner.device, self.learner.step))

    def run(self) -> None:
        done, last = self.epochs_done, self.options.model.storage.num_epochs
        with self._stop:
            if self._is_resumed:
                where = f"within epoch {done + 1}" if self._pause else f"after epoch {done}"
                logger.info("Continuing %s, at step %d", where, self.learner.step)
                self._link.saved(self.learner.step)
                if not self._pause and self.storage.history.is_trained(done):
                    self._conclude(done)
            for epoch in range(done + 1, last + 1):
                self.train_epoch(epoch)
                self._conclude(epoch)
        logger.info("Training is complete: %d epochs, %d steps", last, self.learner.step)

    def train_epoch(self, epoch: int) -> None:
        """An epoch that goes on after a pause begins as it did before, hook included, and then jumps there."""
        learner, pause, self._pause = self.learner, self._pause, None
        learner.restage(changed_keys=self.stages.enter(epoch), options=self.stages.options.step)
        if pause:
            learner.step = pause.within["facts"]["global_train_step"]
        facts = self._begin(epoch)
        source = self.stages.inputs["train"]
        with Pass(learner, self._monitor, epoch, "train") as steps:
            if pause:
                facts = self._jump(pause, steps)
            resumed_at = pause.within["data"] if pause else None
            walk = EpochWalk(epoch, facts, learner, steps, source, self._wish, self._save_state, resumed_at)
            for batch in self._team.paced(pause.batches if pause else source.epoch(epoch), walk):
                steps.step(batch)
                self._link.beat()
            # As in RETURNN, the train scores are those of rank 0. All must have them, for the learning-rate control.
            scores = self._team.share(steps.scores())[0]
        self._end(epoch, facts, scores, steps)

    def evaluate(self, epoch: int, name: str) -> None:
        learner = self.learner
        learner.model.eval()
        self._call_hook(learner.options.epoch_start, epoch, name)
        scores = self._scores_on(epoch, name, ranks=self._team.size)
        if scores is None:
            logger.warning(
                "The ranks have different batches of the dataset %r, so rank 0 evaluates it again, alone. "
                "To save that time, give a random order a fixed_random_seed, and do not divide it by rank.",
                name,
            )
            scores = self._scores_on(epoch, name, ranks=1)
        if not scores:
            raise ConfigError(f"The step marked no loss on the dataset {name!r}, so there is nothing to evaluate.")
        self.storage.history.record(epoch, name, scores)
        self._monitor.scores(name, learner.step, scores)
        logger.info("Epoch %d %s: %s", epoch, name, format_scores(scores))
        self._call_hook(learner.options.epoch_end, epoch, name)

    def _scores_on(self, epoch: int, name: str, ranks: int) -> dict[str, float] | None:
        """The first `ranks` take the batches in turn. None if it turns out that they do not have the same ones."""
        learner, team, checksum = self.learner, self._team, 0
        with Pass(learner, self._monitor, epoch, name) as steps, torch.no_grad():
            with team.as_first_rank(learner.model):
                batches = self.stages.inputs[name].epoch(epoch) if team.rank < ranks else ()
                for number, batch in enumerate(takewhile(lambda _: not self._stop.signal, batches)):
                    checksum = batch.checksum(checksum) if ranks > 1 else 0
                    if number % ranks == team.rank:
                        steps.step(batch)
                        self._link.beat()
            if signal := max(team.share(self._stop.signal or 0)):
                if learner.options.epoch_start:  # before which the state was saved
                    raise Interrupted(signal)
                self._save_state(epoch, Wish(signal))
            return steps.scores_of_all_ranks() if len(set(team.share(checksum))) == 1 else None

    def _new_learner(self, origin: Origin | None) -> Learner:
        options, device = self.stages.options, self.extern_data.device
        with self.stages.lifted():
            model = load_model(
                options.model, origin, device, dtype=options.step.precision.float_dtype, for_training=True
            )
        # get_model may draw from generators that are not seeded, and a checkpoint need not have all of that.
        self._team.adopt_first_rank_s(model.module)
        return Learner(options, model, self.extern_data, self.stages.schedule.learning_rate, self._team)

    def _begin(self, epoch: int) -> dict[str, Any]:
        """Returns the epoch's `:meta:` entries so far."""
        learner, optimizers = self.learner, self.learner.optimizers
        optimizers.begin_epoch(self._schedule.rate_for(epoch, self.stages.rate), Position(epoch, learner.step))
        facts = {"global_train_step": learner.step, "effective_learning_rate": optimizers.rate}
        logger.info("Epoch %d of %d, learning rate %.4g", epoch, self.options.model.storage.num_epochs, optimizers.rate)
        rank = [self._team.rank] if self._team.description else []
        seed_generators(epoch, learner.step, self.options.model.random_seed, *rank)
        learner.model.train()
        self._call_hook(learner.options.epoch_start, epoch, "train")
        return machine_facts(learner.device) | {"distributed": self._team.description} | facts

    def _end(self, epoch: int, facts: dict[str, Any], scores: Mapping[str, float], steps: Pass) -> None:
        learner, count, seconds = self.learner, steps.steps_done, steps.seconds
        dialect = self.options.data.dialect
        learner.optimizers.end_epoch(keeps_gradients=dialect.keeps_gradients_over_epochs)
        learner.step = self._team.after_epoch(learner.step, learner.model, learner.optimizers)
        facts |= {"global_train_step_end": learner.step, "epoch_num_train_steps": count}
        facts |= {"epoch_train_time_secs": round(seconds), **peak_memory(learner.device)}
        self.storage.history.record(epoch, "train", scores, is_bare_too=dialect.has_bare_train_scores, **facts)
        logger.info("Epoch %d train: %s (%d steps in %.1f s)", epoch, format_scores(scores), count, seconds)
        self._call_hook(learner.options.epoch_end, epoch, "train")

    def _jump(self, pause: Break, steps: Pass) -> dict[str, Any]:
        self.learner.load_snapshot(pause.content, pause.file)
        steps.load_state_dict(pause.within["pass"])
        restore_generators(pause.within["generators"], self.learner.device)
        pause.content.clear()  # a copy of the whole model
        return dict(pause.within["facts"])

    def _conclude(self, epoch: int) -> None:
        """What follows an epoch's steps. A resumed run repeats this, and so does what the last one did not get to."""
        if self.storage.wants_checkpoint(epoch):
            self.storage.save_checkpoint(self.learner, epoch)
        for number, name in enumerate(self.stages.inputs):
            if name != "train" and not self.storage.history.has_scores(epoch, name):
                if self.learner.options.epoch_start:  # which may swap in other weights, such as averaged ones
                    self._save_state(epoch, max(self._team.share(self._wish())))
                seed_generators(epoch, self.learner.step, self.options.model.random_seed, number)
                self.evaluate(epoch, name)
        self.storage.tidy(epoch)
        if epoch < self.options.model.storage.num_epochs and (wish := max(self._team.share(self._wish()))):
            self._save_state(epoch, wish)

    def _wish(self) -> Wish:
        return Wish(self._stop.signal or 0, self.storage.wants_snapshot())

    def _save_state(self, epoch: int, wish: Wish, within: Mapping[str, Any] | None = None) -> None:
        self.storage.save_snapshot(self.learner, epoch, within, waits=bool(wish.signal))
        if wish.signal:
            raise Interrupted(wish.signal)

    def _call_hook(self, hook: Function | None, epoch: int, dataset_name: str) -> None:
        if hook:
            model = for_user(self.learner.model)
            call_user(hook, epoch=epoch, step=self.learner.step, model=model, dataset_name=dataset_name)
