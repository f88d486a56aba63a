"""Tensors by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from returnn_runtime.tensor.tensor import Tensor
from returnn_runtime.upstream import known_as


@known_as("returnn.tensor.tensor_dict")
class TensorDict:
    """The inputs or outputs of a step. The tensors are in `data`."""

    def __init__(self, data: TensorDict | Mapping[str, Any] | Sequence[Any] | None = None) -> None:
        self.data: dict[str, Tensor] = {}
        if data is not None:
            self.update(data, auto_convert=True)

    def update(self, data: TensorDict | Mapping[str, Any] | Sequence[Any], *, auto_convert: bool = False) -> None:
        """Add tensors, or with `auto_convert` also dicts of `Tensor`'s arguments."""
        if isinstance(data, TensorDict):
            data = data.data
        elif not isinstance(data, Mapping):
            data = {item["name"] if isinstance(item, Mapping) else item.name: item for item in data}
        for key, value in data.items():
            if auto_convert and isinstance(value, Mapping):
                value = Tensor(**{**value, "name": key})
            if not isinstance(value, Tensor):
                raise TypeError(f"Expected a Tensor for {key!r}, but got {value!r}.")
            self.data[key] = value.copy()

    def copy_template(self) -> TensorDict:
        return TensorDict({key: tensor.copy_template() for key, tensor in self.data.items()})

    def reset_content(self) -> None:
        """Forget the raw tensors, and the sizes of their dimensions."""
        for tensor in self.data.values():
            tensor.raw_tensor = None
            for dim in tensor.dims:
                dim.reset_eager()

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __getitem__(self, key: str) -> Tensor:
        if key not in self.data:
            raise KeyError(f"{key!r} is not among {list(self.data)}")
        return self.data[key]

    def __repr__(self) -> str:
        return f"TensorDict({self.data})"
