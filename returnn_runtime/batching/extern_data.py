"""The config's `extern_data`: checked against a dataset's files, and filled with each batch."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch

from returnn_runtime.batching.plan import Batch
from returnn_runtime.datasets import Dataset
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.hdf_reader import StreamSpec
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn_runtime.tensor.tensor import dtype_name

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

    def check(self, dataset: Dataset, *, any_size: Collection[str] = ()) -> None:
        """Raise a `DataError` if a file of `dataset` holds something else. Keys in `any_size` may differ in size."""
        for file, specs in dataset.describe():
            for key in self.templates:
                if key not in specs:
                    raise DataError(
                        f'{file} has no key {key!r}, which config["extern_data"] needs. It has {list(specs)}.'
                    )
                if difference := self._difference(key, specs[key], compares_sizes=key not in any_size):
                    what, found, wanted = difference
                    raise DataError(
                        f'{file}: the {what} of {key!r} is {found}, but config["extern_data"]["{key}"] says {wanted}.'
                    )

    def fill(self, batch: Batch) -> TensorDict:
        """Read `batch` onto the device. The config's own `Dim` objects get its sizes, which stay on the CPU."""
        count = Tensor("batch", (), "int32", raw_tensor=torch.tensor(len(batch), dtype=torch.int32))
        for dim in self._batch_dims:
            dim.dyn_size_ext = count
        inputs = TensorDict()
        timed: dict[Dim, str] = {}
        for key, template in self.templates.items():
            self._set_lengths(batch, key, timed)
            array = batch.data(key)
            if array.dtype.kind in "iu" and array.dtype.name in _WIDENED:
                array = array.astype(_WIDENED[array.dtype.name])
            raw = array if array.dtype.kind == "O" else torch.from_numpy(array).to(self.device)
            inputs.data[key] = template.copy_template(dtype=dtype_name(raw))
            inputs[key].raw_tensor = raw
        inputs.data["seq_tag"] = Tensor("seq_tag", [batch_dim], "string", raw_tensor=np.array(batch.tags()))
        return inputs

    def _set_lengths(self, batch: Batch, key: str, timed: dict[Dim, str]) -> None:
        time, lengths = self.templates[key].dims[1], batch.lengths(key)
        owner = timed.setdefault(time, key)
        if time.is_dynamic() and owner == key:
            sizes = torch.from_numpy(lengths.astype(np.int32))
            time.dyn_size_ext = Tensor(time.name or "time", [batch_dim], "int32", raw_tensor=sizes)
            return
        wanted = batch.lengths(owner) if time.dimension is None else np.full(len(batch), time.dimension)
        for slot in np.flatnonzero(lengths != wanted):
            reason = f"shares {time} with {owner!r}" if time.is_dynamic() else "has a fixed length"
            raise DataError(
                f"Sequence {batch.tags()[slot]!r} has length {lengths[slot]} under {key!r}, "
                f'but needs {wanted[slot]}, as config["extern_data"]["{key}"] {reason}.'
            )

    def _difference(self, key: str, spec: StreamSpec, *, compares_sizes: bool) -> tuple[str, Any, Any] | None:
        template = self.templates[key]
        shape = (None, *spec.row_shape)
        if len(shape) != len(template.shape) or any(
            compares_sizes and wanted not in (None, found)
            for wanted, found in zip(template.shape[1:], spec.row_shape, strict=True)
        ):
            return "shape", shape, template.shape
        if compares_sizes and template.sparse and template.dim is not None and spec.classes not in (None, template.dim):
            return "number of classes", spec.classes, template.dim
        if key in self._typed_keys:
            is_alike = template.dtype in (spec.dtype, _WIDENED.get(spec.dtype))
        else:
            is_alike = not template.sparse or "int" in spec.dtype
        return None if is_alike else ("dtype", spec.dtype, template.dtype)
