"""A dataset of search results: a text, or a list of scored texts, for each tag."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from returnn_runtime.datasets.corpus_options import vocabulary_of
from returnn_runtime.datasets.epochs import Seq, Stream
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.datasets.tag_files import Path
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.text_files import read_text
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary import Vocabulary

_FORMATS = {"single": "a text", "list_with_scores": "a list of at least one (score, text)"}


@known_as("returnn.datasets.text_dict")
class TextDictDataset(NativeDataset):
    """`data` has the ids of the best text. Lists also give `scores`, and all ids as `data_flat` and `data_seq_lens`."""

    def __init__(
        self,
        *,
        filename: Path,
        vocab: Vocabulary | Mapping[str, Any],
        item_format: str = "list_with_scores",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if item_format not in _FORMATS:
            raise ConfigError(f"{self}: item_format must be one of {list(_FORMATS)}, but is {item_format!r}.")
        self.filename, self._has_lists = str(filename), item_format != "single"
        self.vocab = vocabulary_of(vocab, f"{self}: `vocab`")
        entries = parse_literal(read_text(filename), self.filename)
        if not isinstance(entries, dict) or not entries:
            raise DataError(f"{filename} must hold a dict with at least one tag, but holds {entries!r:.60}.")
        self._tags = list(entries)
        self._lists = [entry if self._has_lists else [(0.0, entry)] for entry in entries.values()]
        for tag, scored in zip(self._tags, self._lists, strict=True):
            if not (isinstance(tag, str) and isinstance(scored, list) and scored and all(map(_is_scored_text, scored))):
                raise DataError(
                    f"{filename}: with the item_format {item_format!r}, each tag needs {_FORMATS[item_format]}, but "
                    f"{tag!r} has {entries[tag]!r:.60}."
                )

    def take(self, epoch: int, order: Indices) -> Stream:
        self.vocab.set_random_seed(self.ordering.seed(epoch))
        return Stream.over(order, self._read)

    def sort_lengths(self) -> Indices:
        return np.array([sum(len(text) for _, text in scored) for scored in self._lists])

    def describe(self) -> Iterator[tuple[str, Specs]]:
        ids = KeySpec("int32", classes=self.vocab.num_labels)
        more = {"data_flat": ids, "data_seq_lens": KeySpec("int32"), "scores": KeySpec("float32")}
        yield self.filename, {"data": ids} | (more if self._has_lists else {})

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {"data_flat" if self._has_lists else "data": self.vocab.labels}

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_all_tags(self) -> list[str]:
        return self._tags

    def _read(self, number: int) -> Seq:
        scores, texts = zip(*self._lists[number], strict=True)
        features = {"data": self._ids(number, texts[scores.index(max(scores))])}
        if self._has_lists:
            ids = [self._ids(number, text) for text in texts]
            features["data_flat"] = np.concatenate(ids)
            features["data_seq_lens"] = np.array(list(map(len, ids)), np.int32)
            features["scores"] = np.array(scores, np.float32)
        return Seq(self._tags[number], features)

    def _ids(self, number: int, text: str) -> np.ndarray:
        try:
            return np.array(self.vocab.get_seq(text), np.int32)
        except DataError as error:
            raise type(error)(f"{self.filename}, sequence {self._tags[number]!r}: {error}") from None


def _is_scored_text(item: object) -> bool:
    match item:
        case (float() | int(), str()):
            return True
    return False
