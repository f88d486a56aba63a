"""`DistributeFilesDataset` gives each epoch some of the shards, and asks here how to read them."""

from typing import Any

from returnn.util.file_cache import CachedFile


def sub_epoch_dataset(files: list[str], *, seq_ordering: str, local_caching: bool) -> dict[str, Any]:
    """On a cluster, `local_caching` spares the shared disk: each shard is read from a copy on the node."""
    return {
        "class": "HDFDataset",
        "files": [CachedFile(file) for file in files] if local_caching else files,
        "seq_ordering": seq_ordering,
    }
