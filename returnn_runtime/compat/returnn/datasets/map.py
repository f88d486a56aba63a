"""RETURNN's `returnn.datasets.map`."""

from returnn_runtime.datasets.map_style import FromListDataset, MapDatasetBase, MapDatasetWrapper

__all__ = ["FromListDataset", "MapDatasetBase", "MapDatasetWrapper"]
