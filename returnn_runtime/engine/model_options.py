"""The config's options on how the model is made, and where its checkpoints are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.config import read_options, require
from returnn_runtime.config.behavior import NEWEST, OLDEST
from returnn_runtime.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class StorageOptions:
    model: str | None = None
    learning_rate_file: str | None = None
    num_epochs: int = 5
    save_interval: int = 1
    cleanup_old_models: bool | dict[str, Any] = False
    apply_cleanup_old_models_to_optim_states: bool = False
    start_epoch: int | str = "auto"

    def __post_init__(self) -> None:
        require(self.num_epochs >= 1, "num_epochs", "at least 1")
        require(self.save_interval >= 1, "save_interval", "at least 1")


@dataclass(frozen=True, kw_only=True)
class PreloadOptions:
    """An entry of `preload_from_files`. All names of parameters are meant with `prefix` before them."""

    filename: str | None
    """None lets the parameters under `prefix` or `pattern` keep their initial values, if no file has them."""
    prefix: str | None = None
    pattern: str | None = None
    init_for_train: bool | str = False
    checkpoint_key: str | None = "model"
    ignore_missing: bool = False
    ignore_params: list[str] = field(default_factory=list)
    ignore_params_prefixes: list[str] = field(default_factory=list)
    var_name_mapping: dict[str, str] = field(default_factory=dict)
    custom_missing_load_func: Callable[..., Any] | None = None

    @property
    def is_permanent(self) -> bool:
        return self.init_for_train == "always"

    def applies(self, *, is_training: bool, is_beginning: bool) -> bool:
        """`is_beginning` is for the parameters that a training starts with."""
        return self.is_permanent or (is_beginning if self.init_for_train else not is_training)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    get_model: Callable[..., Any]
    storage: StorageOptions
    device: Any = None
    random_seed: int = 42
    behavior_version: int = OLDEST
    load: str | None = None
    load_epoch: int | None = None
    import_model_train_epoch1: str | None = None
    preload_from_files: dict[str, Any] = field(default_factory=dict)
    load_model_post_hooks: list[Callable[..., Any]] = field(default_factory=list)
    torch_load_weights_only: bool = True

    def __post_init__(self) -> None:
        require(OLDEST <= self.behavior_version <= NEWEST, "behavior_version", f"from {OLDEST} to {NEWEST}")
        self.preloads()

    def preloads(self) -> dict[str, PreloadOptions]:
        """The entries of `preload_from_files` by their place in the config. An earlier one beats a later one."""
        places = {name: f'config["preload_from_files"]["{name}"]' for name in sorted(self.preload_from_files)}
        return {where: _read_preload(self.preload_from_files[name], where) for name, where in places.items()}


def _read_preload(entry: Any, where: str) -> PreloadOptions:
    if not isinstance(entry, dict):
        raise ConfigError(f'{where} is {entry!r:.100}, but must be a dict such as {{"filename": "model.pt"}}.')
    options = read_options(PreloadOptions, entry, where)
    if options.init_for_train not in (False, True, "always"):
        raise ConfigError(f'{where}["init_for_train"] is {options.init_for_train!r}, but must be a bool or "always".')
    if options.pattern is not None and options.filename is not None:
        raise ConfigError(f'{where}["pattern"] selects nothing from a file. Use prefix or ignore_params_prefixes.')
    return options
