"""The inputs of a step whose config has no `extern_data`: whatever the dataset gives."""

from collections.abc import Collection

import numpy as np
import torch

from returnn_runtime.batching.batch import EVERY_KEY, PLACE_KEY, Padded
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.tensor import Dim, Tensor, TensorDict
from returnn_runtime.tensor.raw import dtype_name


class EveryKey(ExternData):
    def __init__(self, device: torch.device) -> None:
        self.device, self.templates = device, {}

    @property
    def keys(self) -> list[str]:
        return [EVERY_KEY, PLACE_KEY]

    def check(self, dataset: NativeDataset, *, any_size: Collection[str] = ()) -> None:
        """There is nothing to hold it against."""

    def fill(self, batch: Padded) -> TensorDict:
        inputs, sequences = TensorDict(), Dim(len(batch), name="batch")
        for key, raw in (batch.data | {"seq_tag": batch.tags}).items():
            dims = [sequences, *(Dim(size) for size in raw.shape[1:])]
            if key in batch.lengths:
                sizes = torch.from_numpy(batch.lengths[key].astype(np.int32))
                dims[1] = Dim(Tensor(key, [sequences], "int32", raw_tensor=sizes))
            if torch.is_tensor(raw) and key != PLACE_KEY:
                raw = raw.to(self.device, non_blocking=True)
            inputs.data[key] = Tensor(key, dims, dtype_name(raw), raw_tensor=raw)
        return inputs
