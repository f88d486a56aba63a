"""The config's `behavior_version`, as users' code asks for it."""

from returnn_runtime.config.current import get_global_config
from returnn_runtime.upstream import known_as

OLDEST, NEWEST = 16, 38


@known_as("returnn.util.basic")
class BehaviorVersion:
    @staticmethod
    def get() -> int:
        return BehaviorVersion.get_if_set() or OLDEST

    @staticmethod
    def get_if_set() -> int | None:
        version: int | None = get_global_config(return_empty_if_none=True).int("behavior_version", None)
        return version

    @staticmethod
    def is_set() -> bool:
        return BehaviorVersion.get_if_set() is not None
