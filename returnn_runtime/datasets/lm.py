"""A dataset of lines of text, for language models."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.context import source_of
from returnn_runtime.datasets.corpus_options import File, file_list, local_path, vocabulary_of
from returnn_runtime.datasets.epochs import Seq, Stream
from returnn_runtime.datasets.lm_corpus import Corpus
from returnn_runtime.datasets.lm_phones import PhoneSeqGenerator
from returnn_runtime.datasets.lm_symbols import SymbolEncoder, read_symbol_list, read_symbol_map
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.datasets.tag_files import Path, read_tags
from returnn_runtime.datasets.text_cleaners import get_post_processor_function
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.log import logger
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary.base import UnknownLabelError, Vocabulary

_BLOCK = 256  # lines that share the cost of each call to NumPy
_Late = Path | Callable[[], Path] | None


@known_as("returnn.datasets.lm")
class LmDataset(NativeDataset):
    """Gives the ids of each line as `data`, and on request shifted by one as `delayed`. Orderings go by bytes.

    The ids are from one of `orth_vocab`, `orth_symbols_file`, `orth_symbols_map_file` and `phone_info`.
    """

    self_cached_options = frozenset({"corpus_file"})

    def __init__(
        self,
        corpus_file: File | Sequence[File] | Callable[[], File | Sequence[File]],
        *,
        use_cache_manager: bool = False,
        skip_empty_lines: bool = True,
        seq_list_file: Path | Sequence[Path] | None = None,
        tag_prefix: str | None = None,
        orth_post_process: Any = None,
        orth_vocab: Vocabulary | Mapping[str, Any] | None = None,
        phone_info: Mapping[str, Any] | None = None,
        orth_symbols_file: _Late = None,
        orth_symbols_map_file: _Late = None,
        orth_replace_map_file: _Late = None,
        word_based: bool = False,
        word_end_symbol: str | None = None,
        seq_end_symbol: str | None = "[END]",
        unknown_symbol: str | None = "[UNKNOWN]",
        auto_replace_unknown_symbol: bool = False,
        parse_orth_opts: Mapping[str, Any] | None = None,
        error_on_invalid_seq: bool = True,
        add_delayed_seq_data: bool = False,
        delayed_seq_data_start_symbol: str = "[START]",
        dtype: str | None = None,
        add_random_phone_seqs: int = 0,
        log_skipped_seqs: object = None,
        log_auto_replace_unknown_symbols: object = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if add_random_phone_seqs:
            raise ConfigError(f"{self}: the option 'add_random_phone_seqs' is not supported.")
        if sum(map(bool, (orth_vocab, orth_symbols_file, orth_symbols_map_file, phone_info))) != 1:
            raise ConfigError(f"{self} needs one of orth_vocab, orth_symbols_file, orth_symbols_map_file, phone_info.")
        self.orth_vocab = vocabulary_of(orth_vocab, f"{self}: `orth_vocab`") if orth_vocab else None
        self.seq_gen = PhoneSeqGenerator(**phone_info) if phone_info else None
        self.orth_post_process = get_post_processor_function(orth_post_process)
        self._encode: Callable[[str], list[int]]
        if vocab := self.orth_vocab or (self.seq_gen and self.seq_gen.phoneme_vocab):
            if parse_orth_opts or orth_replace_map_file or (orth_vocab and auto_replace_unknown_symbol):
                raise ConfigError(
                    f"{self}: parse_orth_opts, orth_replace_map_file and auto_replace_unknown_symbol need "
                    "orth_symbols_file or orth_symbols_map_file."
                )
            self._encode = self.seq_gen.encode if self.seq_gen else vocab.get_seq
            self._labels, start = vocab.labels, vocab.label_to_id(delayed_seq_data_start_symbol, None)
        else:
            source = os.fspath(_called(orth_symbols_file or orth_symbols_map_file))
            table = (read_symbol_list if orth_symbols_file else read_symbol_map)(source)
            stand_in = [] if unknown_symbol is None else [unknown_symbol]
            self._encode = SymbolEncoder(
                table,
                source,
                replace_file=_called(orth_replace_map_file),
                word_based=word_based,
                word_end=word_end_symbol,
                seq_end=seq_end_symbol,
                for_unknown=stand_in if auto_replace_unknown_symbol else None,
                parse_orth_opts=parse_orth_opts or {},
            ).encode
            self._labels, start = table.labels, table.ids.get(delayed_seq_data_start_symbol)
        if add_delayed_seq_data and start is None:
            raise ConfigError(f"{self}: delayed_seq_data_start_symbol {delayed_seq_data_start_symbol!r} has no id.")
        self._start = start if add_delayed_seq_data else None
        self._skips_invalid = not error_on_invalid_seq and not orth_vocab
        self.dtype, self.tag_prefix = self._dtype(dtype), tag_prefix or "line-"

        files = file_list(_called(corpus_file), f"{self}: `corpus_file`")
        paths = [(source_of(file), local_path(self, file, use_cache_manager)) for file in files]
        self._corpus = Corpus(paths, self.resources, skip_empty_lines=skip_empty_lines)
        self._sources = ", ".join(name for name, _ in paths)
        if not len(self._corpus):
            raise DataError(f"{self}: there are no sequences in {self._sources:.300}.")
        self._listed_tags = self._read_tags(seq_list_file) if seq_list_file else None

    def order(self, epoch: int) -> Indices:
        """Lines are left out here, not while they are read, so that datasets around this one stay in step."""
        order = super().order(epoch)
        if not self._skips_invalid or not len(order):
            return order
        faults = [self._fault(line) for numbers in _blocks(order) for line in self._corpus.lines(numbers)]
        if first := next(filter(None, faults), None):
            count = len(faults) - faults.count(None)
            logger.warning("%s leaves out %d of %d lines in epoch %d. %s", self, count, len(order), epoch, first)
        return order[[fault is None for fault in faults]]

    def take(self, epoch: int, order: Indices) -> Stream:
        def blocks() -> Iterator[list[Seq]]:
            if self.orth_vocab:
                self.orth_vocab.set_random_seed(self.ordering.seed(epoch))
            if self.seq_gen:
                self.seq_gen.random_seed(self.ordering.seed(epoch))
            yield from (self._read(numbers) for numbers in _blocks(order))

        return Stream(chain.from_iterable(blocks()), len(order), order)

    def sort_lengths(self) -> NDArray[Any]:
        return self._corpus.sizes

    def describe(self) -> Iterator[tuple[str, Specs]]:
        keys = ["data"] if self._start is None else ["delayed", "data"]
        yield self._sources, dict.fromkeys(keys, KeySpec(self.dtype, classes=len(self._labels)))

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return dict.fromkeys(self.specs, self._labels)

    def get_target_list(self) -> list[str]:
        return ["data"]

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self._corpus)

    def get_all_tags(self) -> list[str]:
        return self._listed_tags or self._tags(range(len(self._corpus)))

    def _tags(self, numbers: Sequence[int]) -> list[str]:
        prefix, listed = self.tag_prefix, self._listed_tags
        return [listed[number] for number in numbers] if listed else [f"{prefix}{number}" for number in numbers]

    def _locate(self, tags: Sequence[str]) -> Indices:
        if self._listed_tags:
            return super()._locate(tags)
        prefix, count = self.tag_prefix, len(self._corpus)
        numbers = (int(rest) if (rest := tag[len(prefix) :]).isdecimal() else -1 for tag in tags)
        found = (one if one < count and tag == f"{prefix}{one}" else -1 for tag, one in zip(tags, numbers, strict=True))
        return np.fromiter(found, np.int64)

    def _read(self, numbers: Indices) -> list[Seq]:
        tags, lines = self._tags(numbers.tolist()), self._corpus.lines(numbers)
        ids: list[int] = []
        bounds, encode = [0], self._encode
        try:
            for line in map(self.orth_post_process, lines):
                ids += encode(line)
                bounds.append(len(ids))
        except DataError as error:
            row = len(bounds) - 1
            where = f"{self._corpus.file_of(numbers[row])}, sequence {tags[row]!r} ({lines[row]!r:.80})"
            raise type(error)(f"{where}: {error}") from None
        data, cuts = np.fromiter(ids, self.dtype, len(ids)), zip(tags, map(slice, bounds, bounds[1:]), strict=True)
        if self._start is None:
            return [Seq(tag, {"data": data[cut]}) for tag, cut in cuts]
        delayed = np.insert(data, 0, self._start)
        delayed[bounds] = self._start
        return [Seq(tag, {"delayed": delayed[cut], "data": data[cut]}) for tag, cut in cuts]

    def _fault(self, line: str) -> str | None:
        try:
            self._encode(self.orth_post_process(line))
        except UnknownLabelError as error:
            return str(error)
        return None

    # Options

    def _dtype(self, given: str | None) -> str:
        count = len(self._labels)
        try:
            dtype = np.dtype(given or ("int8" if count <= 128 else "uint8" if count <= 256 else "int32"))
            if count - 1 <= np.iinfo(dtype).max:
                return dtype.name
        except (TypeError, ValueError):
            pass
        raise ConfigError(f"{self}: dtype must be a type of integers that holds {count} labels, but is {given!r}.")

    def _read_tags(self, option: Path | Sequence[Path]) -> list[str]:
        """One list for all files of the corpus, or one for each."""
        files = list(map(source_of, file_list(option, f"{self}: `seq_list_file`")))
        ends = self._corpus.ends if len(files) > 1 else [len(self._corpus)]
        if len(files) != len(ends):
            raise ConfigError(f"{self}: seq_list_file must be one file, or one for each of the {len(ends)} corpora.")
        lists = list(map(read_tags, files))
        for file, tags, (start, end) in zip(files, lists, pairwise([0, *ends]), strict=True):
            if len(tags) != end - start:
                raise DataError(
                    f"{self}: {file} has {len(tags)} tags for {end - start} sequences. "
                    "If the empty lines of the corpus count, set skip_empty_lines to False."
                )
        return list(chain.from_iterable(lists))


def _called(option: Any) -> Any:
    return option() if callable(option) else option


def _blocks(order: Indices) -> Iterator[Indices]:
    return (order[start : start + _BLOCK] for start in range(0, len(order), _BLOCK))
