"""RETURNN's `returnn.tensor.utils`."""

from returnn_runtime.frontend.samples import tensor_dict_fill_random_numpy_, tensor_fill_random_numpy_

__all__ = ["tensor_dict_fill_random_numpy_", "tensor_fill_random_numpy_"]
