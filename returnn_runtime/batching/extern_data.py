"""The config's `extern_data`: checked against a dataset's files, and filled with each batch."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from returnn_runtime.batching.batch import PLACE_KEY, Padded
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.specs import KeySpec
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn_runtime.tensor.raw import dtype_name

_WIDENED = {"uint16": "int32", "uint32": "int64"}  # torch can compute little with these


def read_templates(specs: Mapping[str, Any], option: str) -> TensorDict:
    """The tensors that the config describes under `option`."""
    templates = TensorDict()
    for key, spec in specs.items():
        try:
            templates.update({key: spec}, auto_convert=True)
        except (TypeError, ValueError) as error:
            raise ConfigError(f'config["{option}"]["{key}"] is malformed or not supported: {error}') from None
    return templates


class ExternData:
    """The inputs of a step. With `for_inference`, keys that are not `available_for_inference` are left out."""

    def __init__(self, specs: Mapping[str, Any], device: torch.device, *, for_inference: bool = False) -> None:
        self.device = device
        self.templates = {
            key: template
            for key, template in read_templates(specs, "extern_data").data.items()
            if key != "seq_tag" and (template.available_for_inference or not for_inference)
        }
        if not self.templates:
            raise ConfigError('config["extern_data"] names no input.')
        for key, template in self.templates.items():
            if template.dims[:1] != (batch_dim,):
                raise ConfigError(f'config["extern_data"]["{key}"] must begin with batch_dim, but is {template}.')
        self._typed_keys = {key for key, spec in specs.items() if isinstance(spec, Tensor) or spec.get("dtype")}
        self._batch_dims = [batch_dim, *(template.dims[0] for template in self.templates.values())]
        self._count, self._tags = Tensor("batch", (), "int32"), Tensor("seq_tag", [batch_dim], "string")
        self._sizes = Tensor("time", [batch_dim], "int32")

    @property
    def keys(self) -> list[str]:
        """Those to read."""
        return list(self.templates)

    def check(self, dataset: NativeDataset, *, any_size: Collection[str] = ()) -> None:
        """Raise a `DataError` if a file of `dataset` holds something else. Keys in `any_size` may differ in size."""
        described = list(dataset.describe())
        for key in self.templates:
            if key not in dataset.specs and key != PLACE_KEY:
                raise DataError(
                    f'{dataset if described[1:] else described[0][0]} has no key {key!r}, which config["extern_data"] '
                    f"needs. It has {list(dataset.specs)}."
                )
            for file, specs in described:
                if key in specs and (difference := self._difference(key, specs[key], key not in any_size)):
                    what, found, wanted = difference
                    raise DataError(
                        f'{file}: the {what} of {key!r} is {found}, but config["extern_data"]["{key}"] says {wanted}.'
                    )

    def stage(self, batch: Padded) -> Padded:
        """`batch` as torch tensors, in pinned memory for a GPU. Any thread may do this."""
        data = {key: _as_torch(array) for key, array in batch.data.items()}
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):  # or this thread would take memory on the first GPU
                data = {key: raw.pin_memory() if torch.is_tensor(raw) else raw for key, raw in data.items()}
        return Padded(data, batch.lengths, batch.tags, batch.progress)

    def fill(self, batch: Padded) -> TensorDict:
        """A staged `batch` on the device. The config's own `Dim` objects get its sizes, which stay on the CPU."""
        count = self._count.holding(torch.from_numpy(np.array(len(batch), np.int32)))
        for dim in self._batch_dims:
            dim.dyn_size_ext = count
        inputs = TensorDict()
        timed: dict[Dim, str] = {}
        for key, template in self.templates.items():
            if key in batch.lengths:
                self._set_lengths(batch, key, timed)
            if torch.is_tensor(raw := batch.data[key]):
                raw = raw.to(self.device, non_blocking=True)
            inputs.data[key] = template.copy_template(dtype=dtype_name(raw))
            try:
                inputs[key].raw_tensor = raw
            except ValueError as error:
                raise DataError(
                    f'The batch of {batch.tags[0]} is unlike config["extern_data"]["{key}"]: {error}'
                ) from None
        inputs.data["seq_tag"] = self._tags.holding(batch.tags)
        return inputs

    def _set_lengths(self, batch: Padded, key: str, timed: dict[Dim, str]) -> None:
        time, lengths = self.templates[key].dims[1], batch.lengths[key]
        owner = timed.setdefault(time, key)
        if time.is_dynamic() and owner == key:
            sizes = torch.from_numpy(lengths.astype(np.int32))
            time.dyn_size_ext = self._sizes.holding(sizes, time.name)
            return
        wanted = batch.lengths[owner] if time.dimension is None else np.full(len(batch), time.dimension)
        for slot in np.flatnonzero(lengths != wanted):
            reason = f"shares {time} with {owner!r}" if time.is_dynamic() else "has a fixed length"
            raise DataError(
                f"Sequence {str(batch.tags[slot])!r} has length {lengths[slot]} under {key!r}, "
                f'but needs {wanted[slot]}, as config["extern_data"]["{key}"] {reason}.'
            )

    def _difference(self, key: str, spec: KeySpec, compares_sizes: bool) -> tuple[str, Any, Any] | None:
        """Where no file states them, classes and dtype may differ, as in RETURNN: configs reserve labels that way."""
        template = self.templates[key]
        if len(spec.shape) != len(template.shape) or any(
            compares_sizes and None not in (wanted, found) and wanted != found
            for wanted, found in zip(template.shape[1:], spec.shape[1:], strict=True)
        ):
            return "shape", spec.shape, template.shape
        has_classes = compares_sizes and spec.is_stored and template.sparse and template.dim is not None
        if has_classes and spec.classes not in (None, template.dim):
            return "number of classes", spec.classes, template.dim
        if key in self._typed_keys and spec.is_stored:
            is_alike = template.dtype in (spec.dtype, _WIDENED.get(spec.dtype))
        else:
            is_alike = not template.sparse or "int" in spec.dtype
        return None if is_alike else ("dtype", spec.dtype, template.dtype)


def _as_torch(array: NDArray[Any]) -> Any:
    if array.dtype.kind in "OUS":
        return array
    if array.dtype.kind == "u" and array.dtype.name in _WIDENED:
        array = array.astype(_WIDENED[array.dtype.name])
    return torch.from_numpy(array)
