"""RETURNN's `returnn.util.file_cache`."""

from returnn_runtime.file_cache import CachedFile

__all__ = ["CachedFile"]
