from merope.paths import AbstractPath, NoBackup, Path, Variable, VariableNotSet

__all__ = ["AbstractPath", "NoBackup", "Path", "Variable", "VariableNotSet"]
