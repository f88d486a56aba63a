"""The options `norm_mean` and `norm_std_dev`."""

import os
from numbers import Real
from typing import Literal

import numpy as np

from returnn_runtime.audio.spectra import Floats
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.text_files import read_text

Statistic = Floats | float | Literal["per_seq"] | None

_LEAST_DEVIATION = 1e-2


def load_statistic(option: str, value: object, dimension: int) -> Statistic:
    """From a number, "per_seq", an array, or a text file with one number for each feature."""
    if value is None:
        return None
    if isinstance(value, str) and value == "per_seq":
        return "per_seq"
    is_file = isinstance(value, str | os.PathLike)
    fault, label = (DataError, f"{value} ({option})") if is_file else (ConfigError, option)
    numbers = np.asarray(_read_numbers(str(value)) if is_file else value, dtype=np.float32)
    if not isinstance(value, Real) and numbers.shape != (dimension,):
        raise fault(f"{label} needs one number for each of {dimension} features, but has the shape {numbers.shape}.")
    if not np.isfinite(numbers).all() or (option == "norm_std_dev" and not numbers.all()):
        raise fault(f"{label} has a value that would make the features infinite or NaN.")
    return float(value) if isinstance(value, Real) else numbers


def _read_numbers(path: str) -> list[float]:
    numbers: list[float] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            numbers += map(float, line.partition("#")[0].split())
        except ValueError:
            raise DataError(
                f"{path}, line {number}: expected numbers such as 1.5 with white space between, found {line!r:.60}."
            ) from None
    return numbers


def normalize(features: Floats, mean: Statistic, deviation: Statistic) -> Floats:
    if mean is not None:
        features = features - (features.mean(axis=0) if isinstance(mean, str) else mean)
    if deviation is None:
        return features
    return features / (np.maximum(features.std(axis=0), _LEAST_DEVIATION) if isinstance(deviation, str) else deviation)
