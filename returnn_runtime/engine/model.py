"""A task's model: the device it runs on, and the checkpoint it starts from."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from returnn_runtime.config import call_user
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.torch_file import load_torch_file
from returnn_runtime.log import DETAIL, logger
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.seeding import seed_for_model


@dataclass(frozen=True)
class Origin:
    """A model file, and the epoch that it counts as. None leaves that to its content."""

    file: Path
    epoch: int | None


@dataclass(frozen=True)
class LoadedModel:
    module: torch.nn.Module
    epoch: int
    steps_done: int

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint holds."""
        return self.module.state_dict()


def select_device(wanted: str | torch.device | None) -> torch.device:
    name = str(os.environ.get("PT_DEVICE") or wanted or ("cuda" if torch.cuda.is_available() else "cpu"))
    if name == "cpu":
        return torch.device(name)
    if not (match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", name)):
        raise ConfigError(f'config["device"] must be "cpu", "gpu", "cuda" or "cuda:N", but is {name!r}.')
    index = int(match[1] or 0)
    if index >= torch.cuda.device_count():
        raise ConfigError(f'The device is {name!r}, but torch sees {torch.cuda.device_count()} GPUs. Try "cpu".')
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def named_origin(options: ModelOptions, key: str) -> Origin | None:
    """The checkpoint that `load`, `load_epoch` or `import_model_train_epoch1` names, if that option is set."""
    load_epoch = options.load_epoch if (options.load_epoch or 0) > 0 else None
    name = getattr(options, key)
    if key == "load_epoch":
        name = load_epoch and Checkpoints(options.storage.model or "").model_file(load_epoch)
    if not name:
        return None
    file = next((path for path in (Path(f"{name}.pt"), Path(name)) if path.is_file()), None)
    if file is None:
        raise ConfigError(f'config["{key}"] names the checkpoint {name}, but there is no such file.')
    if key == "import_model_train_epoch1":
        return Origin(file, 0)
    numbered = re.search(r"\.(\d+)\.pt$", file.resolve().name)
    return Origin(file, load_epoch or (int(numbered[1]) if numbered else None))


def load_model(
    options: ModelOptions, origin: Origin | None, device: torch.device, *, for_training: bool = False
) -> LoadedModel:
    """Call `get_model` with the epoch and last step of `origin`, or with (1, 0), and load its parameters."""
    content, epoch, steps_done = {}, 1, 0
    if origin:
        content = load_torch_file(origin.file, weights_only=options.torch_load_weights_only)
        epoch = content.get("epoch", 1) if origin.epoch is None else origin.epoch
        steps_done = content.get("step", 1)
    last_step = max(steps_done - 1, 0)
    seed_for_model(epoch, last_step, options.random_seed)
    module = call_user(options.get_model, epoch=epoch, step=last_step, device=str(device))
    if not isinstance(module, torch.nn.Module):
        raise ConfigError(f"get_model must return a torch.nn.Module, but returned {module!r:.100}.")
    if origin:
        restore_model(module, content, str(origin.file))
    module.to(device)
    for hook in options.load_model_post_hooks:
        call_user(hook, model=module)
    size = sum(param.numel() for param in module.parameters())
    logger.info("Model: %s parameters on %s, %s", f"{size:,}", device, f"from {origin.file}" if origin else "new")
    logger.log(DETAIL, "%s", module)
    return LoadedModel(module, epoch, steps_done)


def restore_model(model: torch.nn.Module, content: Mapping[str, Any], file: str) -> None:
    """Load a model file's content, or a bare state dict. Missing parameters are an error; extra ones are not."""
    try:
        missing, extra = model.load_state_dict(content.get("model", content), strict=False)
    except RuntimeError as error:
        raise DataError(f"{file} does not fit the model that get_model returns. {error}") from None
    if missing:
        raise DataError(f"{file} lacks these parameters of the model that get_model returns: {', '.join(missing)}.")
    if extra:
        logger.warning("%s has parameters that the model lacks: %s.", file, ", ".join(extra))
