"""Where a training begins: at its own last state, at a checkpoint that the config names, or anew."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from returnn_runtime.batching import Padded
from returnn_runtime.config import require
from returnn_runtime.engine.model import Origin, named_origin
from returnn_runtime.engine.options import TrainOptions
from returnn_runtime.engine.stages import Stages
from returnn_runtime.engine.storage import Storage
from returnn_runtime.errors import ConfigError, DataError, StalePosition
from returnn_runtime.log import logger


@dataclass(frozen=True)
class Start:
    """The checkpoint that a training builds on."""

    model: Origin | None = None
    optimizer_file: Path | None = None
    is_resumed: bool = False
    """Whether it is this training's own."""

    @property
    def epochs_done(self) -> int:
        return (self.model and self.model.epoch) or 0


@dataclass(frozen=True)
class Break:
    """A snapshot that follows on that checkpoint. `within` is empty if it was taken after the end of `epoch`."""

    file: str
    content: dict[str, Any]
    epoch: int
    within: Mapping[str, Any]
    batches: Iterable[Padded]
    """Those that are left of `epoch`."""

    @property
    def epochs_done(self) -> int:
        return self.epoch - bool(self.within)


def find_start(options: TrainOptions, storage: Storage) -> Start:
    start = _own_start(options, storage) or _named_start(options)
    wanted = options.model.storage.start_epoch
    if wanted != "auto":
        is_reached = isinstance(wanted, int) and 1 <= wanted <= start.epochs_done + 1
        require(
            is_reached, "start_epoch", f'"auto", or at most {start.epochs_done + 1}, as the checkpoints go no further'
        )
        if wanted != start.epochs_done + 1:
            logger.warning('config["start_epoch"] is passed over, since checkpoints are never overwritten.')
    storage.base_epoch = start.epochs_done
    return start


def find_break(options: TrainOptions, storage: Storage, stages: Stages) -> Break | None:
    """After `find_start`. The training data is brought to its position, which for a stream means replaying it."""
    snapshots, last = storage.snapshots, options.model.storage.num_epochs
    if not snapshots or not (content := snapshots.load(weights_only=options.model.torch_load_weights_only)):
        return None
    epoch, within, batches = content["epoch"], content["within"] or {}, iter(list[Padded]())
    if epoch <= storage.base_epoch:
        snapshots.delete()
        return None
    if storage.base_epoch == last:
        return None  # which a run with more epochs can still use
    if content["base_epoch"] != storage.base_epoch or epoch > last:
        snapshots.set_aside(
            f"leads from epoch {content['base_epoch']} to {epoch}, not from {storage.base_epoch} to {last}"
        )
        return None
    if within:
        stages.enter(epoch)
        (source := stages.inputs["train"]).load_state_dict(within["data"])
        try:
            batches = chain(list(islice(batches := source.epoch(epoch), 1)), batches)
        except StalePosition:
            storage.log_edits(content)
            snapshots.set_aside("does not fit the batches that its epoch has now")
            return None
    storage.log_edits(content)
    found = Break(str(snapshots.file), content, epoch, within, batches)
    storage.history.complete_from(content["history"])
    return found


def _own_start(options: TrainOptions, storage: Storage) -> Start | None:
    checkpoints = storage.checkpoints
    if not checkpoints or not (epoch := checkpoints.recover(options.model.storage.num_epochs)):
        return None
    if not storage.history.is_trained(epoch):
        _restore_scores(options, storage, checkpoints.optimizer_file(epoch))
    return Start(Origin(checkpoints.model_file(epoch), epoch), checkpoints.optimizer_file(epoch), is_resumed=True)


def _named_start(options: TrainOptions) -> Start:
    origins = (named_origin(options.model, key) for key in ("import_model_train_epoch1", "load", "load_epoch"))
    origin = next(filter(None, origins), None)
    if origin is None or not origin.epoch:
        return Start(origin)
    if options.model.storage.start_epoch == 1:
        return Start(Origin(origin.file, 0))
    optimizer_file = origin.file.resolve().with_suffix(".opt.pt")
    has_epochs_left = origin.epoch < options.model.storage.num_epochs
    if not optimizer_file.exists() or not has_epochs_left:
        obstacle = f"{optimizer_file} is missing" if has_epochs_left else "num_epochs leaves nothing to train"
        raise ConfigError(
            f'config["load"] would continue after epoch {origin.epoch} of {origin.file}, but {obstacle}. '
            "To begin at epoch 1 from these weights, use import_model_train_epoch1."
        )
    return Start(origin, optimizer_file)


def _restore_scores(options: TrainOptions, storage: Storage, optimizer_file: Path) -> None:
    """Our optimizer files hold a copy of the scores. RETURNN's do not."""
    content, history = storage.read(optimizer_file), storage.history
    if "history" in content:
        history.complete_from(content["history"])
        if history.path:
            logger.warning("%s lacked the last scores. They are restored from %s.", history.path, optimizer_file)
    elif history.path or options.schedule.needs_scores:
        raise DataError(
            f"Cannot continue from {optimizer_file}: the scores of that epoch are not in the learning_rate_file "
            f"({history.path}). Restore that file, or move the checkpoints away to begin again."
        )
