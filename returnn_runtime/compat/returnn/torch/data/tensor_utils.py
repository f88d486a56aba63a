"""RETURNN's `returnn.torch.data.tensor_utils`."""

from returnn_runtime.frontend.samples import (
    tensor_dict_numpy_to_torch_,
    tensor_dict_torch_to_numpy_,
    tensor_numpy_to_torch_,
    tensor_torch_to_numpy_,
)

__all__ = [
    "tensor_dict_numpy_to_torch_",
    "tensor_dict_torch_to_numpy_",
    "tensor_numpy_to_torch_",
    "tensor_torch_to_numpy_",
]
