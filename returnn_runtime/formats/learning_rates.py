"""The learning-rate file: each epoch's rate and scores."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.text_files import read_text

__all__ = ["META_PREFIX", "EpochData", "read_learning_rates", "write_learning_rates"]

META_PREFIX = ":meta:"


@dataclass
class EpochData:
    """One epoch's entry. As in the file, `error` holds the scores and the facts whose keys begin with `:meta:`."""

    learning_rate: float
    error: dict[str, Any] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        """`error` without the `:meta:` entries."""
        return {key: value for key, value in self.error.items() if not key.startswith(META_PREFIX)}


def read_learning_rates(path: str | os.PathLike[str]) -> dict[int, EpochData]:
    """The entries of a learning-rate file, by epoch. Raises `DataError`, a `ValueError`, if it is malformed."""
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path}: the learning-rate file is empty.")
    epochs = parse_literal(text, str(path), {"EpochData": _entry})
    if not isinstance(epochs, dict) or not all(type(e) is int and isinstance(d, EpochData) for e, d in epochs.items()):
        raise DataError(
            f"{path}: not a learning-rate file. Expected {{1: EpochData(learningRate=..., error={{...}})}}."
        )
    return dict(sorted(epochs.items()))


def write_learning_rates(path: str | os.PathLike[str], epochs: Mapping[int, EpochData]) -> None:
    """Replace the file at `path`, in one step."""
    lines = ["{"]
    for epoch, data in sorted(epochs.items()):
        lines.append(f"{epoch}: EpochData(learningRate={_spell(float(data.learning_rate))}, error={{")
        lines += [f"{key!r}: {_spell(value)}," for key, value in sorted(data.error.items())]
        lines.append("}),")
    with atomic_path(path) as partial:
        partial.write_text("\n".join([*lines, "}\n"]), encoding="utf-8")


def _entry(**fields: Any) -> EpochData:
    rate = fields.pop("learningRate", fields.pop("learning_rate", None))
    error = fields.pop("error", None)
    if isinstance(error, float):
        error = {"old_format_score": error}
    if fields or not isinstance(rate, int | float) or not isinstance(error, dict | None):
        raise ValueError("expected EpochData(learningRate=NUMBER, error={...})")
    entry = EpochData(float(rate), error or {})
    for key, value in entry.error.items():
        if not isinstance(key, str) or not (key.startswith(META_PREFIX) or isinstance(value, int | float)):
            raise ValueError(f"the score {key!r} must be a named number, but is {value!r}")
    return entry


def _spell(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return repr(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
