"""The names that recipes take from ``i6_core.util``."""

from jobs.lib.files import uopen
from jobs.lib.multi_path import MultiOutputPath, MultiPath
from serialization.snippets import resolved as instanciate_delayed

__all__ = ["MultiOutputPath", "MultiPath", "instanciate_delayed", "uopen"]
