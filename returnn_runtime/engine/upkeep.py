"""The small tasks on a model folder: `initialize_model` and `cleanup_old_models`."""

import os

from returnn_runtime.config import require
from returnn_runtime.engine.model import load_model, origin_to_load, select_device
from returnn_runtime.engine.model_options import ModelOptions, StorageOptions
from returnn_runtime.engine.provenance import runtime_version
from returnn_runtime.formats.torch_file import save_torch_file
from returnn_runtime.log import logger
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.history import History


def initialize_model(options: ModelOptions) -> None:
    """Save the initial parameters, with those that the config loads over them, as `<model>.pt`."""
    file = f"{options.storage.model}.pt"
    require(options.storage.model, "model", "set: the name of the file to write, without .pt")
    require(not os.path.exists(file), "model", f"a new name, as {file} exists")
    origin = origin_to_load(options)
    state = load_model(options, origin, select_device(options.device), for_initialization=True).module.state_dict()
    save_torch_file(file, {"model": state, "epoch": 0, "step": 0, "returnn_version": runtime_version()})
    logger.info("Saved %s", file)


def cleanup_old_models(options: StorageOptions) -> None:
    for key in ("model", "learning_rate_file"):
        require(getattr(options, key), key, "set, to tell which checkpoints to keep")
    policy, history = KeepPolicy.from_option(options.cleanup_old_models), History(options.learning_rate_file)
    Checkpoints(str(options.model)).prune(policy, history, up_to=options.num_epochs)
