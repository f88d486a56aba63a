from merope.engines.base import MissingEngine

__all__ = ["SimpleLinuxUtilityForResourceManagementEngine"]


class SimpleLinuxUtilityForResourceManagementEngine(MissingEngine):
    pass
