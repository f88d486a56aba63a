"""RETURNN's `returnn.datasets.util.strings`."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["str_to_numpy_array"]


def str_to_numpy_array(s: str) -> NDArray[np.str_]:
    """A string as datasets hold it: an array without axes."""
    return np.asarray(s, dtype=np.str_)
