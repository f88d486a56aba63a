"""The tensors of a loop's steps."""

from __future__ import annotations

from returnn_runtime.frontend.constants import zeros_like
from returnn_runtime.frontend.shapes import stack, unstack
from returnn_runtime.tensor import Dim, Tensor

__all__ = ["TensorArray"]


class TensorArray:
    """A list of tensors like `tensor_template`. Their dimensions may change from step to step, as a beam does."""

    def __init__(self, tensor_template: Tensor) -> None:
        self.tensor_template = tensor_template
        self._backend_tensor_array: list[Tensor] = []  # RETURNN's name, which searches read to trace back

    @classmethod
    def unstack(cls, tensor: Tensor, *, axis: Dim) -> TensorArray:
        array = cls(tensor.copy_template_excluding_axis(tensor.get_axis_from_description(axis)))
        array._backend_tensor_array += unstack(tensor, axis=axis)
        return array

    def __getitem__(self, index: int | Tensor) -> Tensor:
        return self._backend_tensor_array[int(index.raw) if isinstance(index, Tensor) else index]

    def push_back(self, tensor: Tensor) -> TensorArray:
        if not isinstance(tensor, Tensor) or len(tensor.dims) != len(self.tensor_template.dims):
            raise ValueError(f"{tensor} does not belong in an array of {self.tensor_template}.")
        self._backend_tensor_array.append(tensor)
        return self

    def stack(self, *, axis: Dim) -> Tensor:
        """All tensors along `axis`, which comes first."""
        tensors = self._backend_tensor_array
        if not tensors:
            return zeros_like(self.tensor_template.copy_template_new_dim_tags([axis, *self.tensor_template.dims]))
        stacked, _ = stack(tensors, out_dim=axis)
        stacked.feature_dim = tensors[0].feature_dim
        return stacked
