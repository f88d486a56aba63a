"""From a CTC model's outputs to words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from returnn_runtime.errors import ConfigError


class Speller:
    """A blank is either one of the vocabulary's labels, or an extra output that moves those after it up by one."""

    def __init__(self, targets: Mapping[str, Any], blank_index: int | None) -> None:
        from returnn_runtime.vocabulary import Vocabulary

        self._vocabulary = Vocabulary.create_vocab(**targets)
        self._blank_index = blank_index

    def text(self, labels: list[int], outputs: int) -> str:
        size, blank = self._vocabulary.num_labels, self._blank_index
        if outputs == size + 1:
            labels = [label - (blank is not None and label > blank) for label in labels]
        elif outputs != size or blank is None:
            raise ConfigError(
                f"The model has {outputs} outputs, but {self._vocabulary!r} and a blank make {size + 1}. "
                "Give the targets that it was trained on, and blank_index if the blank is one of their labels."
            )
        return " ".join(self._joined(labels).split())

    def _joined(self, labels: list[int]) -> str:
        from returnn_runtime.vocabulary import (
            BytePairEncoding,
            SamplingBytePairEncoding,
            SentencePieces,
            Utf8ByteTargets,
        )

        match vocabulary := self._vocabulary:
            case SentencePieces():
                return str(vocabulary.sp.decode(labels))
            case Utf8ByteTargets():
                return bytes(labels).decode(errors="replace")
            case BytePairEncoding() | SamplingBytePairEncoding():
                return re.sub("@@(?: |$)", "", vocabulary.get_seq_labels(labels))
        return vocabulary.get_seq_labels(labels)
