from collections.abc import Sequence

from merope.configs import load_configs
from merope.targets import running_config
from merope.workspace import current

__all__ = ["ConfigManager", "config_manager"]


class ConfigManager:
    """Loads configs into the current workspace."""

    @property
    def current_config(self) -> str | None:
        return running_config.get()

    def load_configs(self, filenames: Sequence[str] | str | None = None) -> None:
        load_configs(current(), [filenames] if isinstance(filenames, str) else filenames or [])

    def load_config_file(self, config_name: str) -> None:
        self.load_configs([config_name])


config_manager = ConfigManager()
