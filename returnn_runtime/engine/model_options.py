"""The config's options on how the model is made, and where its checkpoints are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.config import require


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
class ModelOptions:
    get_model: Callable[..., Any]
    storage: StorageOptions
    device: Any = None
    random_seed: int = 42
    behavior_version: int = 16
    load: str | None = None
    load_epoch: int | None = None
    import_model_train_epoch1: str | None = None
    load_model_post_hooks: list[Callable[..., Any]] = field(default_factory=list)
    torch_load_weights_only: bool = True

    def __post_init__(self) -> None:
        require(16 <= self.behavior_version <= 38, "behavior_version", "from 16 to 38")
