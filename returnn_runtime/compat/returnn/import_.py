"""RETURNN's `returnn.import_`."""

from returnn_runtime.pinned_imports import InvalidVersion, import_

__all__ = ["InvalidVersion", "import_"]
