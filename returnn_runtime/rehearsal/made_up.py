"""Sequences that fit `extern_data`, in place of a dataset that cannot be read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TAG_MARK = "madeup"  # in every part of a tag, so that an error about a tag can be recognised
_SHARES = (9, 8, 7)  # of the longest sequence, in ninths
_FREE_SIZE = 5  # for a dimension that is neither static nor a length

SEQUENCE_COUNT = len(_SHARES)
TAGS = [f"{TAG_MARK}/{TAG_MARK}/{TAG_MARK}{number}" for number in range(SEQUENCE_COUNT)]


class Lengths(NamedTuple):
    """Those of the longest sequence."""

    inputs: int
    targets: int


USUAL = Lengths(108, 6)
"""Leaves CTC enough frames after subsampling by 8. 108 is no usual width, so swapped axes do not fit by chance."""


def make_up(templates: Mapping[str, Any], lengths: Lengths) -> list[dict[str, NDArray[Any]]]:
    """Some sequences, longest first. `templates` are tensors of either runtime."""
    random = np.random.default_rng(0)
    templates = {key: template for key, template in templates.items() if key != "seq_tag"}
    inputs = _input_dims(templates)
    sequences = []
    for share in _SHARES:
        sequence = {}
        for key, template in templates.items():
            shape = [dim.dimension or _FREE_SIZE for dim in template.dims[1:]]
            if (time := _time_dim(template)) is not None:
                shape[0] = -(-share * (lengths.inputs if time in inputs else lengths.targets) // _SHARES[0])
            sequence[key] = _values(template, shape, random)
        sequences.append(sequence)
    return sequences


def may_be_audio(templates: Mapping[str, Any]) -> bool:
    """Whether no input has more than one number for each step in time."""
    dense = [template for template in templates.values() if _is_dense(template) and _time_dim(template) is not None]
    return bool(dense) and all(dim.dimension in (1, 2) for template in dense for dim in template.dims[2:])


def has_targets(templates: Mapping[str, Any]) -> bool:
    """Whether both of the `Lengths` have an effect."""
    inputs = _input_dims(templates)
    return any(time is not None and time not in inputs for time in map(_time_dim, templates.values()))


def _input_dims(templates: Mapping[str, Any]) -> list[Any]:
    """Features are taken for the long side. Between labels and labels, the names have to tell."""
    timed = {key: template for key, template in templates.items() if _time_dim(template) is not None}
    features = [key for key in timed if _is_dense(timed[key])]
    ranked = sorted(timed, key=lambda key: (key != "data", not timed[key].available_for_inference, key == "classes"))
    return [_time_dim(timed[key]) for key in features or ranked[:1]]


def _time_dim(template: Any) -> Any:
    return next((dim for dim in template.dims[1:2] if dim.dimension is None), None)


def _is_dense(template: Any) -> bool:
    return not template.sparse and (template.dtype.startswith("float") or template.dtype == "int16")


def _values(template: Any, shape: list[int], random: np.random.Generator) -> NDArray[Any]:
    if template.dtype == "string":
        return np.full(shape, TAG_MARK)
    if template.sparse:
        classes = template.dim or 2
        labels = np.asarray(random.integers(min(1, classes - 1), classes, shape))  # 0 is often blank or padding
        labels.flat[0] = classes - 1  # which an embedding that is too small lacks
        return labels.astype(template.dtype)
    if "float" in template.dtype:
        # Above 0, for logarithms, and below 1, for probabilities. NumPy has no bfloat16.
        return np.asarray(random.uniform(0.05, 0.95, shape), dtype=template.dtype.replace("bfloat16", "float32"))
    return np.ones(shape, template.dtype)  # valid as an index, a count, a duration and a mask
