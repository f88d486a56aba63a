"""What a dataset holds under a key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.tensor.raw import dtype_name


@dataclass(frozen=True)
class KeySpec:
    """`shape` is that of one sequence: None for each size that varies, and empty for a single value."""

    dtype: str
    shape: tuple[int | None, ...] = (None,)
    classes: int | None = None
    is_stored: bool = False
    """Whether a file says all this, and `extern_data` must therefore say the same."""

    @classmethod
    def like(cls, sequence: NDArray[Any], classes: int | None = None) -> Self:
        """As far as one sequence tells: only its last axis is taken to be of a fixed size."""
        varying = (None,) * max(sequence.ndim - 1, min(sequence.ndim, 1))
        return cls(dtype_name(sequence), (*varying, *sequence.shape[len(varying) :]), classes)

    def empty(self) -> NDArray[Any]:
        """A sequence of no length."""
        shape = [size or 0 if axis else 0 for axis, size in enumerate(self.shape)]
        return np.zeros(shape, self.dtype.replace("string", "U"))

    @property
    def is_sparse(self) -> bool:
        return self.classes is not None or (len(self.shape) == 1 and "int" in self.dtype)

    @property
    def dim(self) -> int:
        """The number of classes or of features, or 1 if there is none."""
        return self.classes or (1, *self.shape)[-1] or 1


Specs = Mapping[str, KeySpec]


def convert_data_dims(data_dims: int | Mapping[str, Any], leave_dict_as_is: bool = False) -> dict[str, Any]:
    """RETURNN's `num_outputs` from its short forms: a bare size is that of `classes`, and only `data` has two axes."""
    by_key = {"classes": data_dims} if isinstance(data_dims, int) else data_dims
    return {
        key: (value, 2 if key == "data" else 1) if isinstance(value, int) else value for key, value in by_key.items()
    }
