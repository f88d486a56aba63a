"""A tensor that belongs to a model, and is saved with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, Self

from returnn_runtime import frontend as rf
from returnn_runtime.lazy import torch
from returnn_runtime.modules.init import ParamInit
from returnn_runtime.tensor import Dim, Tensor
from returnn_runtime.tensor.axes import align
from returnn_runtime.tensor.raw import dtype_name
from returnn_runtime.upstream import known_as

_copies_share = ContextVar("copies_share", default=False)


@known_as("returnn.frontend.parameter")
class Parameter(Tensor):
    """Starts as zeros, or as `initial`: a number, a tensor or one of `rf.init`. A copy starts anew from `initial`.

    An `auxiliary` one is a buffer, such as a running mean. As with RETURNN's torch backend, `weight_decay` is only a
    note: the optimizer's options decide.
    """

    def __init__(
        self,
        dims_or_tensor: Sequence[Dim] | Tensor | None = None,
        dtype: str | None = None,
        *,
        dims: Sequence[Dim] | None = None,
        sparse_dim: Dim | None = None,
        trainable: bool | None = None,
        auxiliary: bool = False,
        non_critical_for_restore: bool = False,
        weight_decay: float | None = 0.0,
        initial: Any = None,
        raw_tensor: Any = None,
        device: str | None = None,
    ) -> None:
        if isinstance(dims_or_tensor, Tensor):
            if initial is not None:
                raise ValueError("rf.Parameter got both a tensor and `initial`.")
            initial, dims = dims_or_tensor, dims_or_tensor.dims if dims is None else dims
            dtype, sparse_dim = dtype or initial.dtype, sparse_dim or initial.sparse_dim
        elif dims is None:
            dims = dims_or_tensor
        if not isinstance(dims, list | tuple) or not all(isinstance(dim, Dim) for dim in dims):
            raise TypeError(f"rf.Parameter needs a list of Dim objects or a Tensor, but got {dims!r}.")
        if len({(dim, dim.match_priority) for dim in dims}) < len(dims):
            raise ValueError(f"rf.Parameter got a dimension twice in {dims}. Use dim.copy(match_priority=1) for one.")
        if raw_tensor is None:
            dtype = dtype or (rf.get_default_array_index_dtype() if sparse_dim else rf.get_default_float_dtype())
            shape, device = [dim.extent for dim in dims], device or rf.get_default_device()
            zeros = torch.zeros(shape, dtype=getattr(torch, dtype), device=device)
            raw = torch.nn.Parameter(zeros, requires_grad=False)
        else:
            raw = raw_tensor
        super().__init__("parameter", dims, dtype or dtype_name(raw), sparse_dim=sparse_dim, raw_tensor=raw)
        self.auxiliary, self.non_critical_for_restore = auxiliary, non_critical_for_restore
        self.weight_decay = weight_decay or 0.0
        self._initial, self._trainable = None, trainable
        if raw_tensor is None or trainable is not None:
            self.trainable = trainable
        if initial is not None:
            self.initial = initial

    @property
    def initial(self) -> Any:
        """Setting it sets the values at once."""
        return self._initial

    @initial.setter
    def initial(self, value: Any) -> None:
        self._initial = value
        if isinstance(value, ParamInit):
            value = value(dims=self.dims, dtype=self.dtype, device=self.device)
        self.assign(0 if value is None else value)

    @property
    def trainable(self) -> bool | None:
        """None stands for yes, unless the parameter is auxiliary or holds integers."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool | None) -> None:
        self._trainable = trainable
        is_continuous = self.raw.is_floating_point() or self.raw.is_complex()
        self.raw.requires_grad_(is_continuous and not self.auxiliary if trainable is None else trainable)

    def assign(self, value: Any) -> None:
        with torch.no_grad():
            self.raw.copy_(self._fitted(value, self.dims))

    def assign_add(self, value: Any) -> None:
        with torch.no_grad():
            self.raw.add_(self._fitted(value, self.dims))

    def assign_key(self, axis: Dim | Sequence[Dim], key: Any, key_dim: Any, value: Any) -> None:
        """Assign at `key` along `axis`: an index, or a slice whose dimension in `value` is `key_dim`. Or several."""
        axes, keys = ([axis], [key]) if isinstance(axis, Dim) else (axis, key)
        key_dims = [key_dim] * len(axes) if key_dim is None or isinstance(key_dim, Dim) else key_dim
        index, parts = [slice(None)] * len(self.dims), [[dim] for dim in self.dims]
        for dim, entry, entry_dim in zip(axes, keys, key_dims, strict=True):
            place = self.get_axis_from_description(dim)
            index[place] = entry.raw if isinstance(entry, Tensor) else entry
            parts[place] = [entry_dim or dim] if isinstance(entry, slice) else list(getattr(entry, "dims", ()))
        with torch.no_grad():
            self.raw[tuple(index)] = self._fitted(value, [dim for part in parts for dim in part])

    def to(self, *, device: str | None = None, dtype: str | None = None) -> None:
        moved = self.raw.detach().to(device=device, dtype=dtype and getattr(torch, dtype))
        if moved.is_meta != self.raw.is_meta:
            self.raw = torch.nn.Parameter(moved, self.raw.requires_grad)
        else:
            self.raw.data = moved  # so that optimizers and bridges keep it

    def _fitted(self, value: Any, dims: Sequence[Dim]) -> Any:
        raw = align(value.raw, value.dims, dims) if isinstance(value, Tensor) else value
        return torch.as_tensor(raw, dtype=self.raw.dtype, device=self.raw.device)

    def __copy__(self) -> Self:
        return self._anew(self._initial)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._anew(deepcopy(self._initial, memo) if isinstance(self._initial, ParamInit) else self._initial)

    def _anew(self, initial: Any) -> Self:
        if _copies_share.get():
            return self
        kept = ("dims", "dtype", "sparse_dim", "trainable", "auxiliary", "non_critical_for_restore", "weight_decay")
        return type(self)(**{name: getattr(self, name) for name in kept}, initial=initial)


@known_as("returnn.frontend.parameter")
@contextmanager
def set_parameter_copy_behavior_ctx(mode: str) -> Iterator[None]:
    """With "share", copies of a module have its very parameters; "copy_init" is the usual behaviour."""
    if mode not in ("share", "copy_init"):
        raise ValueError(f'The mode must be "share" or "copy_init", but is {mode!r}.')
    token = _copies_share.set(mode == "share")
    try:
        yield
    finally:
        _copies_share.reset(token)
