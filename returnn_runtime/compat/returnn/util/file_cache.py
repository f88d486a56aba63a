"""RETURNN's `returnn.util.file_cache`."""

from returnn_runtime.cache_manager import configured_file_cache as get_instance
from returnn_runtime.file_cache import CachedFile, CleanupResult, FileCache

__all__ = ["CachedFile", "CleanupResult", "FileCache", "get_instance"]
