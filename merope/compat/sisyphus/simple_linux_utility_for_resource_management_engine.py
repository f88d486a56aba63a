from merope.engines import SlurmEngine

__all__ = ["SimpleLinuxUtilityForResourceManagementEngine"]

SimpleLinuxUtilityForResourceManagementEngine = SlurmEngine
