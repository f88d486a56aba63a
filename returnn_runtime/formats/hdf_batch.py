"""Taking apart what is given to `SimpleHDFWriter.insert_batch`."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Joined(NamedTuple):
    """The rows of several sequences, and how many belong to each."""

    rows: NDArray[Any]
    lengths: list[int]


def join_inputs(inputs: Any, seq_len: Any, count: int, dim: int | None, ndim: int) -> dict[str, Joined]:
    """The padded `inputs` as `data`. Several axes with lengths become one, and their lengths go to `sizes`."""
    inputs = np.asarray(inputs)
    by_axis = seq_len if isinstance(seq_len, Mapping) else {0: seq_len}
    if inputs.ndim != ndim + 1 or len(inputs) != count or len(by_axis) > ndim or by_axis.keys() - range(len(by_axis)):
        raise ValueError(
            f"inputs of shape {inputs.shape} with lengths for the axes {list(by_axis)} "
            f"do not fit {count} tags and ndim={ndim}"
        )
    extents = [_lengths(by_axis[axis], inputs.shape, axis) for axis in range(len(by_axis))]
    row_shape = _row_shape(inputs.shape[1 + len(extents) :], dim)
    if len(extents) == 1:
        [lengths] = extents
        if count == 1:
            rows = inputs[0, : lengths[0]]
        else:
            rows = inputs[np.arange(inputs.shape[1]) < np.array(lengths, np.int64)[:, None]]
        return {"data": Joined(rows.reshape(len(rows), *row_shape), lengths)}
    sizes = [[extent[number] for extent in extents] for number in range(count)]
    parts = [inputs[number, *map(slice, size)].reshape(prod(size), *row_shape) for number, size in enumerate(sizes)]
    data = {"data": Joined(np.concatenate(parts), list(map(len, parts)))}
    return data | {"sizes": Joined(np.array(sizes, np.int32).ravel(), [len(extents)] * count)} if extents else data


def join_extra(value: Any, count: int) -> Joined:
    """Each entry of `value` is a whole sequence. A scalar is one of length 1."""
    if not isinstance(value, list | tuple):
        value = np.asarray(value)
    if getattr(value, "ndim", 1) == 0 or len(value) != count:
        raise ValueError(f"{np.shape(value)[:1]} entries do not fit {count} tags")
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return Joined(value.reshape(count * value.shape[1], *value.shape[2:]), [value.shape[1]] * count)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return Joined(value, [1] * count)
    parts = [np.atleast_1d(entry) for entry in value]
    return Joined(np.concatenate(parts), list(map(len, parts)))


def _lengths(given: Any, shape: tuple[int, ...], axis: int) -> list[int]:
    try:
        values = list(given.tolist() if hasattr(given, "tolist") else given)
        lengths = list(map(int, values))
    except (TypeError, ValueError, OverflowError):
        lengths = None
    if lengths is None or lengths != values:
        raise ValueError(f"the lengths {given!r} are not a list of integers")
    if len(lengths) != shape[0] or min(lengths) < 0 or max(lengths) > shape[axis + 1]:
        raise ValueError(f"the lengths {lengths} do not fit inputs of shape {shape}")
    return lengths


def _row_shape(static: tuple[int, ...], dim: int | None) -> tuple[int, ...]:
    if static and dim and static[-1] != dim:
        raise ValueError(f"the inputs have {static[-1]} features, but `dim` is {dim}")
    kept = static[-1:] if dim else ()
    return kept if prod(static) == prod(kept) else static  # RETURNN drops further axes of size 1
