"""Tensors by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from returnn_runtime.tensor.dim import Dim, batch_dim
from returnn_runtime.tensor.raw import dtype_name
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

    def all_dims(self) -> list[Dim]:
        return list(dict.fromkeys(dim for tensor in self.data.values() for dim in tensor.dims))

    def as_raw_tensor_dict(
        self,
        *,
        include_const_sizes: bool = False,
        include_scalar_dyn_sizes: bool = True,
        exclude_duplicate_dims: bool = False,
        expected_value_type: Any = object,
    ) -> dict[str, Any]:
        """Each raw tensor under its key, followed by the sizes of its axes under "key:size0" and so on."""
        raws = {}
        for key, item in self._entries(once=exclude_duplicate_dims):
            if isinstance(item, Tensor):
                raws[key] = item.raw
            elif item.is_static():
                if include_const_sizes:
                    raws[key] = item.dimension
            elif include_scalar_dyn_sizes or item.need_masking():
                raws[key] = item.get_size_tensor().raw
        for key, raw in raws.items():
            if not isinstance(raw, expected_value_type):
                raise TypeError(f"Expected {expected_value_type} for {key!r}, but got {type(raw)}.")
        return raws

    def assign_from_raw_tensor_dict_(
        self,
        raw_tensor_dict: Mapping[str, Any],
        *,
        with_scalar_dyn_sizes: bool = True,
        duplicate_dims_are_excluded: bool = False,
    ) -> None:
        """The reverse of `as_raw_tensor_dict`."""
        for key, item in self._entries(once=duplicate_dims_are_excluded):
            if isinstance(item, Tensor):
                item.raw_tensor = raw_tensor_dict[key]
            elif item.is_dynamic():
                item.reset_eager()
                if with_scalar_dyn_sizes or item.need_masking():
                    known, raw = item.dyn_size_ext, raw_tensor_dict[key]
                    dims = [batch_dim][: raw.ndim] if known is None else known.dims
                    item.dyn_size_ext = Tensor(key, dims, dtype_name(raw), raw_tensor=raw)

    def _entries(self, *, once: bool) -> Iterator[tuple[str, Tensor | Dim]]:
        seen: set[Dim] = set()
        for key, tensor in self.data.items():
            yield key, tensor
            for axis, dim in enumerate(tensor.dims):
                if not (once and dim in seen):
                    yield f"{key}:size{axis}", dim
                seen.add(dim)

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __getitem__(self, key: str) -> Tensor:
        if key not in self.data:
            raise KeyError(f"{key!r} is not among {list(self.data)}")
        return self.data[key]

    def __repr__(self) -> str:
        return f"TensorDict({self.data})"
