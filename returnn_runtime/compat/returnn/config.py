"""RETURNN's `returnn.config`."""

from returnn_runtime.config import Config, get_global_config, set_global_config
from returnn_runtime.config import as_global_config as global_config_ctx

__all__ = ["Config", "get_global_config", "global_config_ctx", "set_global_config"]
