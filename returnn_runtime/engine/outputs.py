"""The outputs of a forward step: as the config announces them, and as the callback gets them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from returnn_runtime.batching.extern_data import read_templates
from returnn_runtime.errors import ConfigError
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn_runtime.tensor.raw import dtype_name


def announced_outputs(specs: Any) -> TensorDict | None:
    """`model_outputs`: a dict, a `TensorDict`, or a list of what has a name."""
    if specs is None:
        return None
    try:
        return read_templates(specs if isinstance(specs, Mapping) else TensorDict(specs).data, "model_outputs")
    except (TypeError, KeyError, AttributeError) as error:
        raise ConfigError(f'config["model_outputs"] must be a dict that describes each output: {error!r}') from None


def per_sequence(output: Tensor, count: int) -> list[Tensor]:
    """Each sequence of `output`, on NumPy, cut to its own lengths."""
    if batch_dim not in output.dims or output.raw_tensor.shape[output.dims.index(batch_dim)] != count:
        shape = tuple(output.raw_tensor.shape)
        raise ConfigError(f"The output {output} of shape {shape} needs a batch_dim with the batch's {count} sequences.")
    array = np.moveaxis(_to_numpy(output.raw_tensor), output.dims.index(batch_dim), 0)
    dims = [dim for dim in output.dims if dim != batch_dim]
    columns = [_dims_per_sequence(output, dim, count) for dim in dims]
    template = output.copy_template_new_dim_tags(dims).copy_template(dtype=dtype_name(array))
    pieces = []
    for index in range(count):
        piece = template.copy()
        piece.dims = tuple(column[index] for column in columns)
        cut = [slice(_length(output, dim, room)) for dim, room in zip(piece.dims, array.shape[1:], strict=True)]
        piece.raw_tensor = array[(index, *cut, ...)]  # with the dots, a single value stays an array
        pieces.append(piece)
    return pieces


def _dims_per_sequence(output: Tensor, dim: Dim, count: int) -> list[Dim]:
    sizes = dim.dyn_size_ext
    if sizes is None or batch_dim not in sizes.dims:
        return [dim] * count
    if sizes.raw_tensor is None:
        raise ConfigError(
            f"The output {output} lacks the lengths along {dim}. In forward_step, set them as that dimension's "
            "dyn_size_ext.raw_tensor. Those of model_outputs are in rf.get_run_ctx().expected_outputs."
        )
    return [dim.with_sizes(own) for own in per_sequence(sizes, count)]


def _length(output: Tensor, dim: Dim, room: int) -> int:
    if dim.dyn_size is None:
        return room
    sizes = _to_numpy(dim.dyn_size)
    for length in (sizes.min(initial=0), sizes.max(initial=0)):
        if not 0 <= length <= room:
            raise ConfigError(f"The output {output} has {room} entries along {dim}, but a length of {length}.")
    return int(length)


def _to_numpy(raw: Any) -> Any:
    if not isinstance(raw, torch.Tensor):
        return np.asarray(raw)
    return (raw.float() if raw.dtype == torch.bfloat16 else raw).numpy(force=True)
