"""A task's model: the device it runs on, and the checkpoint it starts from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from returnn_runtime.config import call_user
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.engine.parameters import Parameters
from returnn_runtime.engine.preloading import Preload
from returnn_runtime.errors import ConfigError
from returnn_runtime.formats.torch_file import load_torch_file, parameters_in
from returnn_runtime.log import DETAIL, logger
from returnn_runtime.modules import Module
from returnn_runtime.modules.bridge import for_engine, for_user, optional_in_checkpoints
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
    unloaded: list[str]
    """The parameters that have their initial values, without the config saying so."""


def select_device(wanted: str | torch.device | None) -> torch.device:
    name = str(os.environ.get("PT_DEVICE") or wanted or ("cuda" if torch.cuda.is_available() else "cpu"))
    if name == "cpu":
        return torch.device(name)
    if not (match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", name)):
        raise ConfigError(f'config["device"] must be "cpu", "gpu", "cuda" or "cuda:N", but is {name!r}.')
    index = int(match[1] or os.environ.get("LOCAL_RANK", 0))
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
    numbered = re.match(r".*\.(\d+)", file.resolve().name)
    return Origin(file, load_epoch or (numbered and int(numbered[1])) or None)


def origin_to_load(options: ModelOptions) -> Origin | None:
    """For the tasks besides training."""
    return named_origin(options, "load") or named_origin(options, "load_epoch")


def load_model(
    options: ModelOptions,
    origin: Origin | None,
    device: torch.device,
    *,
    dtype: torch.dtype | None = None,
    for_training: bool = False,
    for_initialization: bool = False,
) -> LoadedModel:
    """Call `get_model` with the epoch and last step of `origin`, or with (1, 0), and load its parameters.

    The task decides which entries of `preload_from_files` apply. With neither flag it is forward.
    """
    state, epoch, steps_done = _read(origin, options) if origin else ({}, 1, 0)
    is_beginning = (for_training or for_initialization) and (origin is None or epoch == 0)
    preloads = _preloads_that_apply(options, is_training=for_training, is_beginning=is_beginning)
    module = _build(options, device, epoch, max(steps_done - 1, 0))
    if dtype:  # before a checkpoint is loaded, or digits are lost
        module.to(dtype=dtype)
    parameters = Parameters(module)
    parameters.excused.update(optional_in_checkpoints(module))
    if origin:
        parameters.restore(state, origin.file)
    del state  # only one file is in memory at a time
    for preload in reversed(preloads):
        preload.apply(parameters)
    parameters.require_complete()
    size = sum(param.numel() for param in module.parameters() if not torch.nn.parameter.is_lazy(param))
    module.to(device)
    parameters.freeze()
    for hook in options.load_model_post_hooks:
        call_user(hook, model=for_user(module))
    logger.info("Model: %s parameters on %s, %s", f"{size:,}", device, f"from {origin.file}" if origin else "new")
    logger.log(DETAIL, "%s", module)
    return LoadedModel(module, epoch, steps_done, parameters.unloaded())


def _read(origin: Origin, options: ModelOptions) -> tuple[dict[str, Any], int, int]:
    """The state dict, its epoch, and the steps done."""
    content = load_torch_file(origin.file, weights_only=options.torch_load_weights_only)
    state = parameters_in(content)
    facts = {} if state is content else content
    return state, facts.get("epoch", 1) if origin.epoch is None else origin.epoch, facts.get("step", 1)


def _preloads_that_apply(options: ModelOptions, *, is_training: bool, is_beginning: bool) -> list[Preload]:
    preloads = []
    for where, entry in options.preloads().items():
        if entry.applies(is_training=is_training, is_beginning=is_beginning):
            preloads.append(Preload(entry, where, weights_only=options.torch_load_weights_only))
        else:
            purpose = "a training that begins anew" if entry.init_for_train else "other tasks, without init_for_train"
            logger.info("%s is not loaded: it is for %s.", where, purpose)
    return preloads


def _build(options: ModelOptions, device: torch.device, epoch: int, step: int) -> torch.nn.Module:
    seed_for_model(epoch, step, options.random_seed)
    module = call_user(options.get_model, epoch=epoch, step=step, device=str(device))
    if not isinstance(module, torch.nn.Module | Module):
        raise ConfigError(f"get_model must return a torch.nn.Module or an rf.Module, but returned {module!r:.100}.")
    return for_engine(module)
