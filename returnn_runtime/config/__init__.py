"""RETURNN's config files, and the typed options that are read from them."""

from returnn_runtime.config.current import as_global_config, get_global_config, set_global_config
from returnn_runtime.config.options import call_user, read_options, require
from returnn_runtime.config.source import Config

__all__ = [
    "Config",
    "as_global_config",
    "call_user",
    "get_global_config",
    "read_options",
    "require",
    "set_global_config",
]
