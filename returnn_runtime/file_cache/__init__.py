"""Copies of slow files on a local disk, shared by one user's processes."""

from returnn_runtime.file_cache.cache import CacheOptions, FileCache
from returnn_runtime.file_cache.cached_file import CachedFile

__all__ = ["CacheOptions", "CachedFile", "FileCache"]
