"""The few sequences that a take on RETURNN itself gets for each dataset: real ones where that is cheap."""

import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from inspect import Parameter, signature
from itertools import islice
from typing import Any

import numpy as np

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.rehearsal.made_up import SEQUENCE_COUNT, TAGS
from returnn_runtime.rehearsal.take import BATCHING, Take

# These read only the files that their options name, in this process. Others download, or start helpers that copy.
_PLAIN_CLASSES = {
    "CombinedDataset",
    "ConcatDataset",
    "HDFDataset",
    "LmDataset",
    "MetaDataset",
    "OggZipDataset",
    "TextDictDataset",
}
_MOST_MEGABYTES = 100  # many a dataset reads all its files as it starts
_CANDIDATES = 50
_TOP_LEVEL = ("train", "dev", "eval")

_Sequence = dict[str, Any]


class Excerpts:
    """Makes the datasets that stand in for those of `config`, which must still be as it was written."""

    def __init__(self, take: Take, config: Any, *, for_inference: bool) -> None:
        self._take, self._config, self._for_inference = take, config, for_inference
        templates = import_module("returnn.tensor").TensorDict()
        templates.update(config.typed_dict["extern_data"], auto_convert=True)
        take.templates = templates.data

    def of(self, name: str, spec: Any) -> dict[str, Any]:
        take = self._take
        take.begin(f"opening the dataset {name!r}")
        reason = _why_closed(spec, take)
        if not reason:
            take.has_read_files = True
            dataset = self._open(name, spec)
            self._check(name, dataset)
            if not take.ignores_files:
                return _stand_in(take, *self._read(name, dataset), is_made_up=False)
            reason = "cannot be held against a guess"
        take.made_up_because[name] = reason
        return _stand_in(take, take.make_up(), TAGS, is_made_up=True)

    def _open(self, name: str, spec: Any) -> Any:
        rnn, basic = import_module("returnn.__main__"), import_module("returnn.datasets.basic")
        if name in _TOP_LEVEL and spec is self._config.typed_dict.get(name):
            defaults = {} if name == "train" else basic.Dataset.get_default_kwargs_eval(config=self._config)
            cache_bytes = rnn.get_cache_byte_sizes()[_TOP_LEVEL.index(name)]
            dataset, _ = rnn.load_data(self._config, cache_bytes, name, **defaults)
        else:
            dataset = basic.init_dataset(spec, default_kwargs={"name": name})
        # Only now, so that options which do not go with the cache are refused as in the real run.
        if getattr(dataset, "cache_byte_size_total_limit", 0):
            dataset.cache_byte_size_total_limit = dataset.cache_byte_size_limit_at_start = 0
            self._take.notes.append(
                "RETURNN's RAM cache was off. In the real run its threads may race, and end the first batch with "
                '"\'NoneType\' object is not subscriptable". Set cache_size = "0" in post_config.'
            )
        return dataset

    def _check(self, name: str, dataset: Any) -> None:
        """RETURNN compares no numbers of classes, and meets a label that is too high only in its batch."""
        keys = dataset.get_data_keys()
        for key, template in self._take.templates.items():
            is_used = template.available_for_inference or not self._for_inference
            is_known = key in keys and key not in (self._take.guessed_keys or ())
            if is_used and is_known and template.sparse and 0 < (template.dim or 0) < dataset.get_data_dim(key):
                raise DataError(
                    f"dataset {name!r}: the number of classes of {key!r} is {dataset.get_data_dim(key)}, "
                    f'but config["extern_data"]["{key}"] says {template.dim}.'
                )

    def _read(self, name: str, dataset: Any) -> tuple[list[_Sequence], list[str]]:
        """The longest of the first, as the model may be unable to take a batch that is padded to less."""
        pipe = import_module("returnn.torch.data.returnn_dataset_wrapper").ReturnnDatasetIterDataPipe(dataset)
        limits = {key: self._config.typed_dict.get(key) or None for key in ("min_seq_length", "max_seq_length")}
        if any(limits.values()):
            pipe = import_module("returnn.torch.data.pipeline").LenFilterDataPipe(pipe, **limits)
        keys = dataset.get_data_keys()
        first = list(islice(pipe, _CANDIDATES))
        if not first:
            raise DataError(f"Epoch 1 of dataset {name!r} has no sequences within min_seq_length and max_seq_length.")
        chosen = sorted(first, key=lambda entry: -sum(np.size(entry[key]) for key in keys))[:SEQUENCE_COUNT]
        sequences = [{key: np.asarray(entry[key]) for key in keys} for entry in chosen]
        return sequences, [str(entry["seq_tag"]) for entry in chosen]


def check_options(name: str, spec: Any) -> None:
    """As far as that goes without opening the dataset."""
    for options in _dataset_dicts(spec):
        cls = import_module("returnn.datasets.basic").get_dataset_class(options.get("class"))
        if not cls:
            raise ConfigError(f"dataset {name!r}: this RETURNN has no class {options.get('class')!r}.")
        if options["class"] in _PLAIN_CLASSES and (unknown := options.keys() - {"class", *_parameters(cls)}):
            raise ConfigError(f"dataset {name!r}: {cls.__name__} has no option {min(unknown)!r}.")


def _parameters(cls: type) -> Iterator[str]:
    for base in cls.__mro__:
        if constructor := vars(base).get("__init__"):
            parameters = signature(constructor).parameters
            yield from parameters
            if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in parameters.values()):
                return


def _why_closed(spec: Any, take: Take) -> str | None:
    values = list(_nested(spec))
    files = {name for value in values if isinstance(name := getattr(value, "filename", value), str | os.PathLike)}
    if take.request.names_pending([os.fspath(file) for file in files]):
        return "do not exist yet"
    paths = [file for file in files if os.path.isabs(file) and os.path.exists(file)]
    is_plain = isinstance(spec, dict) and all(options["class"] in _PLAIN_CLASSES for options in _dataset_dicts(spec))
    if not is_plain or any(map(callable, values)) or any(map(os.path.isdir, paths)):
        return "are of an unknown size"
    return f"are above {_MOST_MEGABYTES} MB" if sum(map(os.path.getsize, paths)) > _MOST_MEGABYTES * 10**6 else None


def _dataset_dicts(spec: Any) -> Iterator[dict[str, Any]]:
    """That of the dataset, and those of the datasets within. A vocabulary has a "class" too."""
    for value in _nested(spec):
        if isinstance(value, dict) and (value is spec or str(value.get("class")).endswith("Dataset")):
            yield value


def _nested(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _nested(item)


def _stand_in(take: Take, sequences: list[_Sequence], tags: list[str], *, is_made_up: bool) -> dict[str, Any]:
    static_dataset: Any = import_module("returnn.datasets.generating").StaticDataset

    class Excerpt(static_dataset):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            # Its constructor refuses a key without an axis, which all else can handle.
            first = {key: np.atleast_1d(value) for key, value in sequences[0].items()}
            super().__init__([first] * len(sequences), **options)
            self.data = sequences

        def supports_seq_order_sorting(self) -> bool:
            return False  # which keeps each tag with its sequence

        def load_seqs(self, start: int, end: int) -> None:
            take.begin(BATCHING, on_made_up_data=is_made_up)
            super().load_seqs(start, end)

        def get_tag(self, seq_idx: int) -> str:
            return tags[seq_idx]

    return {"class": Excerpt, "seq_ordering": "default"}
