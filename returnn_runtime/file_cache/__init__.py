"""Copies of slow files on a local disk, shared by one user's processes."""

from returnn_runtime.file_cache.cache import CleanupResult, FileCache
from returnn_runtime.file_cache.cached_file import CachedFile
from returnn_runtime.file_cache.options import CacheOptions
from returnn_runtime.file_cache.prefetch import Prefetch
from returnn_runtime.file_cache.usage import CacheUsage

__all__ = ["CacheOptions", "CacheUsage", "CachedFile", "CleanupResult", "FileCache", "Prefetch"]
