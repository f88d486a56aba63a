"""The vocabulary of words, and what all vocabularies share."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from numbers import Integral
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.log import logger
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary.files import LabelTable, read_labels, read_special_symbols

if TYPE_CHECKING:
    from numpy.typing import NDArray

known_as_vocabulary = known_as("returnn.datasets.util.vocabulary")
BYTE_LABELS = tuple(map(chr, range(256)))
_Default = TypeVar("_Default")


class UnknownLabelError(DataError, KeyError):
    """A label or id is not in the vocabulary. Code written for RETURNN catches a `KeyError`."""

    __str__ = DataError.__str__


@known_as_vocabulary
class Vocabulary:
    """Labels and their ids. A sentence is labels with white space between them."""

    def __init__(
        self,
        vocab_file: object,
        *,
        special_symbols_via_file: object = None,
        unknown_label: str | int | EllipsisType | None = ...,
        bos_label: str | int | None = None,
        eos_label: str | int | None = None,
        pad_label: str | int | None = None,
        control_symbols: Mapping[str, str | int] | None = None,
        user_defined_symbols: Mapping[str, str | int] | None = None,
        num_labels: int | None = None,
        seq_postfix: Sequence[int] | None = None,
        labels: Sequence[str] | Callable[[], Sequence[str]] | None = None,
        single_whitespace_split: bool = False,
        **unsupported: object,
    ) -> None:
        if unsupported:
            raise ConfigError(f"{type(self).__name__} has no option {', '.join(unsupported)}.")
        self.vocab_file = str(vocab_file) if vocab_file else None
        if labels is not None:
            self._labels, self._vocab = LabelTable.of(list(labels() if callable(labels) else labels))
        elif self.vocab_file:
            self._labels, self._vocab = read_labels(self.vocab_file, num_labels)
        else:
            raise ConfigError(f"{type(self).__name__} needs vocab_file or labels.")
        self.num_labels = len(self._labels)
        if num_labels not in (None, self.num_labels):
            raise ConfigError(f"{self!r} does not have the {num_labels} labels that the config states.")

        filed = read_special_symbols(str(special_symbols_via_file)) if special_symbols_via_file else {}
        unknown = filed.get("unknown_label", "UNK") if unknown_label is ... else unknown_label
        self.unknown_label_id = self._special_id("unknown_label", unknown, {})
        self.unknown_label = None if self.unknown_label_id is None else self._labels[self.unknown_label_id]
        self.bos_label_id = self._special_id("bos_label", bos_label, filed)
        self.eos_label_id = self._special_id("eos_label", eos_label, filed)
        self.pad_label_id = self._special_id("pad_label", pad_label, filed)
        self.control_symbol_ids = self._symbol_ids("control_symbols", control_symbols, filed)
        self.user_defined_symbol_ids = self._symbol_ids("user_defined_symbols", user_defined_symbols, filed)
        self.seq_postfix = list(seq_postfix or ())
        if not all(isinstance(index, Integral) for index in self.seq_postfix):
            raise ConfigError(f"seq_postfix of {self!r} must be a list of ids, but is {seq_postfix!r}.")
        self._split: Callable[[str], list[str]] = str.split
        if single_whitespace_split:
            self._split = re.compile(rf"({'|'.join(map(re.escape, self._labels))}|\S+)(?: |$)").findall

    def _special_id(self, option: str, label: str | int | None, filed: Mapping[str, Any]) -> int | None:
        label = filed.get(option) if label is None else label
        try:
            return self.to_id(label, allow_none=True)
        except (KeyError, TypeError):
            raise ConfigError(f"{option} is {label!r}, which {self!r} lacks. Give a label, an id or None.") from None

    def _symbol_ids(
        self, option: str, symbols: Mapping[str, str | int] | None, filed: Mapping[str, Any]
    ) -> dict[str, int | None]:
        named = {**filed.get(option, {}), **(symbols or {})}
        return {name: self._special_id(f"{option}[{name!r}]", label, {}) for name, label in named.items()}

    @classmethod
    def create_vocab(cls, **opts: Any) -> Vocabulary:
        """The vocabulary that a config's dict describes: of its `class`, or else BPE if it has a `bpe_file`."""
        name = opts.pop("class", "BytePairEncoding" if "bpe_file" in opts else None)
        chosen = cls if name is None else _vocabulary_class(name)
        try:
            inspect.signature(chosen).bind(**opts)
        except TypeError as error:
            raise ConfigError(f"{chosen.__name__}: {error}.") from None
        return chosen(**opts)

    @classmethod
    def create_vocab_from_labels(cls, labels: Sequence[str], **kwargs: Any) -> Vocabulary:
        """A vocabulary of bytes, characters or words, whichever the labels look like."""
        if tuple(labels) == BYTE_LABELS:
            if kwargs:
                logger.warning(f"A vocabulary made from the 256 bytes drops {', '.join(kwargs)}, as in RETURNN.")
            return _vocabulary_class("Utf8ByteTargets")()
        are_characters = len(labels) < 1000 and all(len(label) == 1 for label in labels)
        chosen = _vocabulary_class("CharacterTargets") if are_characters else Vocabulary
        kwargs.setdefault("unknown_label", None)
        return chosen(None, labels=labels, **kwargs)

    @classmethod
    def create_vocab_dict_from_labels(cls, labels: Sequence[str]) -> dict[str, int]:
        """What a vocabulary file holds."""
        ids = LabelTable.of(list(labels)).ids
        if twice := [label for index, label in enumerate(labels) if ids[label] != index]:
            raise DataError(f"The label {twice[0]!r} is listed more than once.")
        return ids

    def __repr__(self) -> str:
        source = f"{self.vocab_file!r}, " if self.vocab_file else ""
        return f"{type(self).__name__}({source}num_labels={self.num_labels})"

    @property
    def labels(self) -> list[str]:
        return self._labels

    @property
    def is_random(self) -> bool:
        """Whether the result of `get_seq` depends on the seed, and on the calls since it was set."""
        return False

    def set_random_seed(self, seed: int) -> None:
        """After this, the same calls give the same ids, in any process."""

    def is_id_valid(self, idx: int) -> bool:
        return 0 <= idx < self.num_labels

    def to_id(self, label: str | int | None, default: Any = KeyError, allow_none: bool = False) -> int | None:
        """The id of a label that is given as text or as an id. With `allow_none`, None and -1 stand for no label."""
        if isinstance(label, str):
            return self.label_to_id(label, default)
        if allow_none and label in (None, -1):
            return None
        if label is None or not isinstance(label, Integral):
            raise TypeError(f"A label is a string or an id, not {label!r}.")
        return int(label) if self.is_id_valid(label) else self._lacking(label, default)

    def label_to_id(self, label: str, default: Any = KeyError) -> int | None:
        return self._vocab[label] if label in self._vocab else self._lacking(label, default)

    def id_to_label(self, idx: int, default: Any = KeyError) -> str | None:
        return self._labels[idx] if self.is_id_valid(idx) else self._lacking(idx, default)

    def _lacking(self, label: str | int, default: _Default) -> _Default:
        if default is KeyError:
            raise UnknownLabelError(f"{self!r} has no label {label!r}.")
        return default

    def get_seq(self, sentence: str) -> list[int]:
        """The ids of a sentence, followed by `seq_postfix`."""
        return self._encode(sentence) + self.seq_postfix

    def _encode(self, sentence: str) -> list[int]:
        return self.get_seq_indices(self._split(sentence))

    def get_seq_indices(self, seq: Iterable[str]) -> list[int]:
        """The id of each label, or that of the unknown label."""
        if (unknown := self.unknown_label_id) is not None:
            id_of = self._vocab.get
            return [id_of(label, unknown) for label in seq]
        try:
            return list(map(self._vocab.__getitem__, seq))
        except KeyError as error:
            raise UnknownLabelError(f"{self!r} has no label {error}. Add it, or set unknown_label.") from None

    def get_seq_labels(self, seq: Iterable[int]) -> str:
        """The text that ids stand for."""
        return " ".join([self._labels[index] for index in seq])

    def serialize_labels(self, data: NDArray[Any]) -> str:
        """The text for an array of ids with any number of axes."""

        def nested(part: NDArray[Any]) -> str:
            return ",".join(f"[{nested(item)}]" if item.ndim else self._labels[item] for item in part)

        if data.ndim == 0:
            return str(self.id_to_label(data.item()))
        return self.get_seq_labels(data) if data.ndim == 1 else nested(data)


def _vocabulary_class(name: object) -> Callable[..., Vocabulary]:
    package = import_module("returnn_runtime.vocabulary")  # late, since the subclasses import this module
    if name not in package.__all__:
        raise ConfigError(f"The vocabulary class {name!r} is not supported. Choose from {', '.join(package.__all__)}.")
    found: type[Vocabulary] = getattr(package, str(name))
    return found
