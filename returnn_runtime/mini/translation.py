"""From MiniReturnn's keys and defaults to RETURNN's."""

import inspect
import os
from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from returnn_runtime.config import Config, read_options, require
from returnn_runtime.config.dialect import Dialect
from returnn_runtime.config.options import option_keys
from returnn_runtime.errors import ConfigError
from returnn_runtime.log import logger
from returnn_runtime.mini.adapter import Adapter, Function
from returnn_runtime.mini.context import reset_run_ctx
from returnn_runtime.mini.engine_view import EngineView

# These would change the results of a config that MiniReturnn has run without reading them.
_UNREAD = ("dynamic_learning_rate", "eval", "gradient_clip_global_norm", "gradient_noise", "torch_amp")
_UNREAD_HABITS = ("batching", "forward_auto_split_batch_on_oom", "model_outputs", "use_tensorflow", "window")


@dataclass(frozen=True, kw_only=True)
class _Options:
    get_model: Function
    task: str = "train"
    train_step: Function | None = None
    forward_step: Function | None = None
    forward_init_hook: Function | None = None
    forward_finish_hook: Function | None = None
    CustomEngine: Any = None
    train: Any = None
    dev: Any = None
    eval_datasets: dict[str, Any] = field(default_factory=dict)
    forward: Any = None
    forward_data: Any = None
    num_workers_per_gpu: int = 1
    batch_drop_last: bool = False
    chunking_options: dict[str, Any] = field(default_factory=dict)
    optimizer: Any = None
    torch_amp_options: dict[str, Any] | None = None
    gradient_clip_norm: float | None = None
    gradient_clip_norm_invalid_gradient_threshold: int = 3
    cleanup_old_models: bool | dict[str, Any] = False
    load: str | None = None
    load_ignore_missing_vars: bool = False
    allow_missing_optimizer_checkpoint: bool = False
    start_epoch: int | str = "auto"
    preload_from_files: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(not self.CustomEngine, "CustomEngine", "unset. Write a custom_training_step, as docs/training.md shows")
        require(self.num_workers_per_gpu >= 0, "num_workers_per_gpu", "at least 0")


@dataclass(frozen=True, kw_only=True)
class _Chunking:
    chunk_streams: dict[str, Any]
    random_chunk_start: bool = False


@dataclass(frozen=True, kw_only=True)
class _ChunkStream:
    size: int
    step: int
    min_chunk_size: int = 0


KEYS = option_keys(_Options)


def is_for_mini_returnn(values: Mapping[str, Any]) -> bool:
    """Its steps take `data` and `run_ctx`, where RETURNN's take `extern_data`."""
    step = values.get("forward_step" if values.get("task") == "forward" else "train_step")
    try:
        names = inspect.signature(step).parameters  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return "extern_data" not in names and ("data" in names or "run_ctx" in names)


def translate(config: Config, resources: ExitStack) -> MutableMapping[str, Any]:
    """The settings for the engine, good until `resources` is closed. The config's own code still sees its own."""
    values = config.typed_dict
    options = read_options(_Options, values)
    if unread := [key for key in _UNREAD if values.get(key)]:
        logger.warning("The step is written for MiniReturnn, which does not read %s. Nor does this run.", unread)
    resources.callback(reset_run_ctx)
    own = dict.fromkeys([*_UNREAD, *_UNREAD_HABITS])
    own |= _functions(options, config, resources) | _data(options) | _updates(options) | _files(options)
    return ChainMap(own, values, {"batch_size": 1})


def _functions(options: _Options, config: Config, resources: ExitStack) -> dict[str, Any]:
    is_forward = options.task == "forward"
    datasets = {"forward": options.forward or options.forward_data} if is_forward else {"train": options.train}
    hooks = {"forward_init_hook": options.forward_init_hook, "forward_finish_hook": options.forward_finish_hook}
    adapter = Adapter(EngineView(config, datasets, resources), is_training=not is_forward, hooks=hooks)
    names = ("get_model", "forward_step" if is_forward else "train_step")
    # As partials of the user's functions, which the record of a config's edits looks into.
    adapted = {name: partial(getattr(Adapter, name), adapter, getattr(options, name)) for name in names}
    return adapted | {"forward_callback": adapter}


def _data(options: _Options) -> dict[str, Any]:
    is_forward = options.task == "forward"
    require(not is_forward or options.forward or options.forward_data, "forward", "set: the dataset to run on")
    chunking, starts_at_random = _chunking(options.chunking_options) if options.chunking_options else ({}, False)
    return chunking | {
        "_dialect": Dialect(
            reads_every_key=True,
            deals_to_lanes=True,
            drops_last_batch=options.batch_drop_last and not is_forward,
            starts_chunks_at_random=starts_at_random,
            keeps_gradients_over_epochs=True,
            has_bare_train_scores=True,
        ),
        "extern_data": {},
        "dev": None,  # which RETURNN would sort by length, unlike its other evaluation sets
        "eval_datasets": ({"dev": options.dev} if options.dev else {}) | options.eval_datasets,
        "forward_data": options.forward or options.forward_data,
        "sort_dataset": False,
        "allow_skipping_seqs_in_forward": True,
        "torch_dataloader_opts": {"num_workers": options.num_workers_per_gpu},
    }


def _chunking(given: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    where = 'config["chunking_options"]'
    options, streams = read_options(_Chunking, given, where), {}
    for key, entry in options.chunk_streams.items():
        if not isinstance(entry, Mapping):
            raise ConfigError(f'{where}["chunk_streams"]["{key}"] must be a dict of size, step and min_chunk_size.')
        streams[key] = read_options(_ChunkStream, entry, f'{where}["chunk_streams"]["{key}"]')
    sizes, steps, least = (
        {key: getattr(stream, name) for key, stream in streams.items()} for name in ("size", "step", "min_chunk_size")
    )
    return {"chunking": (sizes, steps), "min_chunk_size": least}, options.random_chunk_start


def _updates(options: _Options) -> dict[str, Any]:
    settings: dict[str, Any] = {"torch_amp": options.torch_amp_options, "gradient_clip_norm": None}
    if isinstance(options.optimizer, Mapping):
        settings["optimizer"] = {"param_groups_custom": _one_group, **options.optimizer}
    if options.gradient_clip_norm:
        settings["gradient_clip_global_norm"] = options.gradient_clip_norm
        allowed = options.gradient_clip_norm_invalid_gradient_threshold - 1
        settings["num_allowed_consec_invalid_gradient_steps"] = allowed
    return settings


def _one_group(*, model: Any, **_: Any) -> list[dict[str, Any]]:
    """Weight decay applies to all parameters, and optimizer files go by this order."""
    return [{"params": list(model.parameters())}]


def _files(options: _Options) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    is_forward = options.task == "forward"
    if cleanup := options.cleanup_old_models:
        settings["cleanup_old_models"] = {"keep": [], **(cleanup if isinstance(cleanup, dict) else {})}
    may_lack = options.load_ignore_missing_vars
    if options.load and (may_lack if is_forward else options.start_epoch in ("auto", 1)):
        # Only its parameters count, and not its epoch or step.
        is_complete = options.load.endswith(".pt") or os.path.isfile(options.load)
        file = options.load if is_complete else f"{options.load}.pt"
        entry = {"filename": file, "ignore_missing": may_lack, "init_for_train": not is_forward}
        settings |= {"load": None, "preload_from_files": options.preload_from_files | {"~load": entry}}  # sorts last
    return settings
