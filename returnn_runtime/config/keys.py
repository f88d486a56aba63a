"""The keys that the runtime does not act on: those it refuses, those it passes over, and misspelt ones."""

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

from returnn_runtime.config.source import Config
from returnn_runtime.errors import ConfigError

UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "context_window": (1,),
    "dry_run": (),
    "grad_clip": (),
    "grad_norm_to_clip_to_zero": (),
    "gradient_clip_avg_norm": (),
    "gradient_clip_norm": (),
    "gradient_nan_inf_filter": (),
    "lm_dataset_debug_limit_line_count": (),
    "maximize_grad_norm": (),
    "packed_batch_cost": (),
    "packed_batch_size": (),
    "packed_tensors": (),
    "shuffle_frames_of_nseqs": (),
    "start_batch": ("auto",),
    "torch_cuda_graph": (),
    "torch_optimizer_step": (),
    "use_dummy_datasets": (),
    "use_horovod": (),
    "use_tensorflow": (),
    "window": (1,),
}
"""Options that would change results, each with the values that leave it off, besides empty ones."""

_ONLY = {"backend": "torch", "decouple_constraints": True}
_ON_WHEN_EMPTY = {"torch_cuda_graph"}
_ALTERNATIVES = {
    "use_horovod": "Set torch_distributed = {} as well.",
    "grad_clip": "Use gradient_clip or gradient_clip_global_norm.",
    "gradient_clip_norm": "Use gradient_clip_global_norm.",
}

INERT = frozenset(
    {
        "gpu_local_cpu_affinity",
        "reset_dev_memory_caches",
        "stop_for_resubmission_when_low_time_left",
        "torch_profile",
        "torch_watch_stall",
        "wandb_opts",
    }
)
"""Options that cannot change results, and do nothing here."""

WITHOUT_EFFECT_ON_RESULTS = INERT | {
    *("PYTORCH_CUDA_ALLOC_CONF", "cache_size", "cleanup_old_models", "data_workers", "file_cache_opts"),
    *("hang_timeout_seconds", "learning_rate_file", "log", "log_batch_size", "log_verbosity", "model", "num_epochs"),
    *("save_interval", "save_state_every_seconds", "tensorboard_opts", "torch_log_memory_usage", "use_lovely_tensors"),
    *("use_tensorboard", "use_train_proc_manager", "watch_memory", "forward_auto_split_batch_on_oom"),
}


def refuse_unsupported(values: Mapping[str, Any]) -> None:
    """Raise a `ConfigError` that names every unsupported option which is switched on."""
    refused = [key for key, off in UNSUPPORTED.items() if _is_on(key, values.get(key), off)]
    if values.get("torch_distributed") is not None and "use_horovod" in refused:
        refused.remove("use_horovod")  # which the training job sets for any kind of ranks
    refused += [key for key, only in _ONLY.items() if values.get(key) not in (None, only)]
    if refused:
        advice = "Remove it, or run this config with RETURNN itself."
        lines = [
            f'config["{key}"] = {values[key]!r:.60} is not supported. {_ALTERNATIVES.get(key, advice)}'
            for key in refused
        ]
        raise ConfigError("\n".join(lines))


def misspelt_keys(config: Config, known: Collection[str]) -> dict[str, str]:
    """The keys that nothing reads and that are one typo away from an option, each with that option."""
    options = sorted({*known, *UNSUPPORTED, *INERT})
    found = {}
    for key, value in config.typed_dict.items():
        if key in options or key in config.used_names or key.startswith("_") or isinstance(value, ModuleType | type):
            continue
        # Short words are too often one letter apart by chance.
        if matches := [option for option in options if len(option) > 4 and _one_typo_apart(key, option)]:
            found[key] = matches[0]
    return found


def typo_warnings(config: Config, known: Collection[str]) -> list[str]:
    typos = misspelt_keys(config, known)
    return [f'Nothing reads config["{key}"]. Did you mean "{option}"?' for key, option in typos.items()]


def _is_on(key: str, value: Any, off: tuple[Any, ...]) -> bool:
    if value is None or value is False or isinstance(value, ModuleType):
        return False
    if not isinstance(value, int | float | str | dict | list | tuple):
        return True
    return key in _ON_WHEN_EMPTY or (bool(value) and value not in off)


def _one_typo_apart(a: str, b: str) -> bool:
    """Whether one insertion, deletion, change or swap of neighbours turns `a` into `b`."""
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or a[1::-1] + a[2:] == b
