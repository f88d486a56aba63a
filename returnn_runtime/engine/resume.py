"""Where a training begins: at its own last complete epoch, at a checkpoint that the config names, or anew."""

from dataclasses import dataclass
from pathlib import Path

from returnn_runtime.engine.model import Origin, named_origin
from returnn_runtime.engine.options import TrainOptions
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.torch_file import load_torch_file
from returnn_runtime.log import logger
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.history import History


@dataclass(frozen=True)
class Start:
    model: Origin | None = None
    optimizer_file: Path | None = None
    is_resumed: bool = False
    """Whether the checkpoint is this training's own."""

    @property
    def epochs_done(self) -> int:
        return (self.model and self.model.epoch) or 0


def find_start(options: TrainOptions, checkpoints: Checkpoints | None, history: History) -> Start:
    if checkpoints and (epoch := checkpoints.recover(options.model.storage.num_epochs)):
        if not history.has_scores(epoch, "train"):
            _restore_scores(options, checkpoints.optimizer_file(epoch), history)
        return Start(Origin(checkpoints.model_file(epoch), epoch), checkpoints.optimizer_file(epoch), is_resumed=True)
    origins = (named_origin(options.model, key) for key in ("import_model_train_epoch1", "load", "load_epoch"))
    origin = next(filter(None, origins), None)
    if origin is None or not origin.epoch:
        return Start(origin)
    optimizer_file = origin.file.resolve().with_suffix(".opt.pt")
    has_epochs_left = origin.epoch < options.model.storage.num_epochs
    if not optimizer_file.exists() or not has_epochs_left:
        obstacle = f"{optimizer_file} is missing" if has_epochs_left else "num_epochs leaves nothing to train"
        raise ConfigError(
            f'config["load"] would continue after epoch {origin.epoch} of {origin.file}, but {obstacle}. '
            "To begin at epoch 1 from these weights, use import_model_train_epoch1."
        )
    return Start(origin, optimizer_file)


def _restore_scores(options: TrainOptions, optimizer_file: Path, history: History) -> None:
    """Our optimizer files hold a copy of the scores. RETURNN's do not."""
    content = load_torch_file(optimizer_file, weights_only=options.model.torch_load_weights_only)
    if "history" in content:
        history.load_state_dict(content["history"])
        if history.path:
            logger.warning("%s lacked the last scores. They are restored from %s.", history.path, optimizer_file)
    elif history.path or options.schedule.needs_scores:
        raise DataError(
            f"Cannot continue from {optimizer_file}: the scores of that epoch are not in the learning_rate_file "
            f"({history.path}). Restore that file, or move the checkpoints away to begin again."
        )
