"""A user's function on sequences: it gets and gives `TensorDict`s, and what it gives is checked."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from returnn_runtime.config import call_user
from returnn_runtime.datasets.epochs import Seq
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.tensor import Dim, Tensor, TensorDict
from returnn_runtime.tensor.raw import dtype_name
from returnn_runtime.vocabulary import Vocabulary

_ABOUT_THE_SEQ = {"seq_tag": "string", "seq_idx": "int32", "complete_frac": "float32"}


def read_map_outputs(options: Mapping[str, Any], owner: str) -> tuple[Specs, dict[str, list[str]]]:
    """What the keys hold, and the labels of those with a vocabulary."""
    specs, labels = {}, {}
    for key, arguments in options.items():
        try:
            template = Tensor(**{"name": key, **arguments, "batch_dim_axis": 0})
        except (TypeError, ValueError) as error:
            raise ConfigError(f'{owner}: map_outputs["{key}"] is malformed or not supported: {error}') from None
        specs[key] = KeySpec(template.dtype, template.shape, template.dim if template.sparse else None)
        if template.vocab:
            labels[key] = template.vocab.labels
    return specs, labels


@dataclass(frozen=True)
class Mapper:
    owner: str
    function: Callable[..., Any]
    maps_stream: bool
    inputs: Specs
    labels: Mapping[str, list[str]]
    outputs: Specs

    def apply(self, epoch: int, seed: int, numbered: Iterable[tuple[int, Seq]]) -> Iterator[Seq]:
        templates = {key: self._template(key, spec) for key, spec in self.inputs.items()}
        templates |= {key: Tensor(key, (), dtype) for key, dtype in _ABOUT_THE_SEQ.items()}
        keywords = {"epoch": epoch, "rng": np.random.RandomState(seed)}
        if not self.maps_stream:
            for number, seq in numbered:
                given = _tensors(templates, number, seq)
                progress = given["complete_frac"].raw_tensor
                yield self._seq(call_user(self.function, given, seq_idx=number, **keywords), seq.tag, progress)
            return
        results = call_user(self.function, (_tensors(templates, *item) for item in numbered), **keywords)
        if not isinstance(results, Iterable):
            raise ConfigError(f"{self.owner}: map_seq_stream must give an iterator, but gave {results!r:.100}.")
        highest = 0.0
        for result in results:
            if (seq := self._seq(result, "", None)).progress is not None:
                if not highest <= seq.progress <= 1:
                    raise DataError(
                        f"{self.owner}: complete_frac goes from {highest:g} to {seq.progress:g} at {seq.tag!r}. It "
                        "must rise to 1, so a function that reorders sequences must hand it out in its old order."
                    )
                highest = seq.progress
            yield seq

    def _template(self, key: str, spec: KeySpec) -> Tensor:
        dims = [Dim(size, name=f"{key}_dim{axis}" if axis else f"{key}_frame") for axis, size in enumerate(spec.shape)]
        classes = Dim(spec.dim, name=f"{key}_sparse") if spec.is_sparse else None
        if classes and len(self.labels.get(key, ())) == spec.dim:
            classes.vocab = Vocabulary.create_vocab_from_labels(self.labels[key])
        return Tensor(key, dims, spec.dtype, sparse_dim=classes)

    def _seq(self, result: Any, tag: str, progress: Any) -> Seq:
        """`tag` and `progress` stand in for those that `result` lacks."""
        if not isinstance(result, TensorDict):
            raise ConfigError(f"{self.owner}: the function must give TensorDicts, but gave {result!r:.100}.")
        raws = {key: tensor.raw_tensor for key, tensor in result.data.items() if tensor.raw_tensor is not None}
        tag, progress = str(raws.get("seq_tag", tag)), raws.get("complete_frac", progress)
        features = {key: np.asarray(raws[key]) for key in self.outputs if key in raws}
        for key, spec in self.outputs.items():
            if (array := features.get(key)) is None or not _fits(array, spec):
                found = "nothing" if array is None else f"{dtype_name(array)} of shape {array.shape}"
                raise DataError(
                    f"{self.owner}: for {tag!r} the function gave {found} under {key!r}, but {spec.dtype} of shape "
                    f"{spec.shape} is expected. If it changes the keys, describe them in map_outputs."
                )
        return Seq(tag, features, None if progress is None else float(progress))


def _tensors(templates: Mapping[str, Tensor], number: int, seq: Seq) -> TensorDict:
    raws: dict[str, Any] = {**seq.features, "seq_idx": np.array(number, np.int32), "seq_tag": np.array(seq.tag)}
    raws["complete_frac"] = None if seq.progress is None else np.array(seq.progress, np.float32)
    tensors = TensorDict()
    tensors.data = {key: template.holding(raws[key]) for key, template in templates.items()}
    return tensors


def _fits(array: Any, spec: KeySpec) -> bool:
    has_shape = array.ndim == len(spec.shape) and all(map(_is_of_size, array.shape, spec.shape))
    return has_shape and dtype_name(array) == spec.dtype


def _is_of_size(size: int, wanted: int | None) -> bool:
    return wanted is None or size == wanted
