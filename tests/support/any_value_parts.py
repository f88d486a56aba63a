"""What `any_value_recipe` puts into its config and imports by name. It needs no manager."""

import collections
import dataclasses
import enum

from returnn.util.file_cache import CachedFile

Window = collections.namedtuple("Window", "size shift")


class Order(enum.Enum):
    RANDOM = "random"


@dataclasses.dataclass
class Options:
    order: Order
    window: Window
    files: set


def sub_epoch(files, dataset, caching=False):
    return {**dataset, "files": [CachedFile(file) for file in files] if caching else files}


def agreed(files, spellings):
    """Calls each spelling wherever the runtime asks for the dataset, which RETURNN does in a loader process."""
    first, *others = (spelling(files) for spelling in spellings)
    assert others == [first] * len(others), (first, others)
    return first
