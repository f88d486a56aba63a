"""Dimensions for the short spelling of a tensor, `{"dim": 80}` or `{"shape": (None,), "sparse": True}`."""

from collections.abc import Sequence
from importlib import import_module
from types import EllipsisType
from typing import Any

from returnn_runtime.tensor.dim import Dim, batch_dim


def dims_from_shape(
    name: str, shape: Sequence[int | None] | None, *, dim: int | EllipsisType | None, sparse: bool, has_time: bool
) -> tuple[Dim, ...]:
    """The batch dimension and one for each entry of `shape`, which defaults to time and, unless sparse, features."""
    if shape is None:
        shape = [None] if has_time else []
        if not sparse:
            if dim is ...:
                raise ValueError(f"Tensor {name!r} needs `dims`, `shape` or `dim`.")
            shape = [*shape, dim]
    static_axes = [axis for axis, size in enumerate(shape) if size is not None]
    feature_axis = static_axes[-1] if static_axes and not sparse else None
    if feature_axis is not None and dim not in (..., None, shape[feature_axis]):
        raise ValueError(f"Tensor {name!r}: `dim` is {dim}, but `shape` {tuple(shape)} has {shape[feature_axis]}.")
    dims = [batch_dim]
    for axis, size in enumerate(shape):
        kind = Dim.Types.Feature if axis == feature_axis else Dim.Types.Spatial
        dims.append(Dim(size, name=f"{name}:{kind.name}{axis}", kind=kind))
    return tuple(dims)


def sparse_dim_from(
    name: str, sparse_dim: Dim | None, *, sparse: bool, dim: int | EllipsisType | None, vocab: Any
) -> Dim | None:
    """The dimension of the classes, which gets `vocab`."""
    if isinstance(vocab, dict):
        vocab = import_module("returnn_runtime.vocabulary").Vocabulary.create_vocab(**vocab)
    if vocab is not None and sparse_dim is None and dim in (..., None):
        sparse, dim = True, vocab.num_labels
    if sparse and sparse_dim is None:
        if dim is ...:
            raise ValueError(f"Tensor {name!r} is sparse, so it needs `dim`, the number of classes.")
        sparse_dim = Dim(dim, name=f"{name}:classes", kind=Dim.Types.Feature)
    if vocab is not None:
        if sparse_dim is None or sparse_dim.dimension != vocab.num_labels:
            raise ValueError(f"Tensor {name!r} must be sparse, with the {vocab.num_labels} classes of its `vocab`.")
        sparse_dim.vocab = vocab
    return sparse_dim
