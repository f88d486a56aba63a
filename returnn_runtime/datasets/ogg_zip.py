"""A dataset of recordings and their transcripts, in zip files."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from returnn_runtime.audio import ExtractAudioFeatures
from returnn_runtime.datasets.context import source_of
from returnn_runtime.datasets.corpus_options import File, file_list, local_path, vocabulary_of
from returnn_runtime.datasets.custom import DatasetSeq
from returnn_runtime.datasets.epoch_filter import EpochWiseFilter
from returnn_runtime.datasets.epochs import Features, Seq, Stream
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.ogg_zip_archive import Archive, Location
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import KeySpec, Specs
from returnn_runtime.datasets.tag_files import Path, read_tags
from returnn_runtime.datasets.text_cleaners import get_post_processor_function
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as
from returnn_runtime.vocabulary.base import BYTE_LABELS, Vocabulary

_INDEX_SUFFIX = ".txt.gz"


@known_as("returnn.datasets.audio")
class OggZipDataset(NativeDataset):
    """Gives `data` if there is `audio`, `classes` if there are `targets`, and the text as `orth` and `raw`.

    NAME.zip holds the index NAME.txt and the audio under NAME/. Orderings go by the durations in the index.
    """

    self_cached_options = frozenset({"path"})

    def __init__(
        self,
        path: File | Sequence[File],
        *,
        audio: Mapping[str, Any] | None,
        targets: Vocabulary | Mapping[str, Any] | None,
        targets_post_process: Any = None,
        content_name: str | Sequence[str] | None = None,
        resolve_symlink_for_name: bool = False,
        zip_audio_files_have_name_as_prefix: bool = True,
        use_cache_manager: bool = False,
        segment_file: Path | None = None,
        fixed_random_subset: float | None = None,
        fixed_random_subset_seed: int = 42,
        epoch_wise_filter: EpochWiseFilter | Mapping[Any, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._random = np.random.RandomState(1)
        self.feature_extractor = None if audio is None else ExtractAudioFeatures(random_state=self._random, **audio)
        self.targets = None if targets is None else vocabulary_of(targets, f"{self}: `targets`")
        self.targets_post_process = get_post_processor_function(targets_post_process)
        self.epoch_wise_filter = EpochWiseFilter.of(epoch_wise_filter)

        files = file_list(path, f"{self}: `path`")
        names = self._names(files, content_name, follows_links=resolve_symlink_for_name)
        places = [self._location(file, name, use_cache_manager) for file, name in zip(files, names, strict=True)]
        has_audio, has_prefix = audio is not None, zip_audio_files_have_name_as_prefix
        self._archives = [
            Archive(place, index_file, self.resources, has_audio=has_audio, has_prefix=has_prefix)
            for place, index_file in self._with_index_files(places)
        ]
        self._firsts = list(accumulate((len(archive.index) for archive in self._archives), initial=0))
        self._entries = self._subset(self._listed(segment_file), fixed_random_subset, fixed_random_subset_seed)
        """For each sequence, its place in the indexes, taken as one."""
        if has_audio:
            self._require_audio()

    def order(self, epoch: int) -> Indices:
        return self.epoch_wise_filter.apply(epoch, super().order(epoch), self.sort_lengths())

    def take(self, epoch: int, order: Indices) -> Stream:
        def seqs() -> Iterator[Seq]:
            self._random.seed(seed := self.ordering.seed(epoch))
            if self.targets:
                self.targets.set_random_seed(seed)
            yield from Stream.over(order, self._read)

        return Stream(seqs(), len(order), order)

    def sort_lengths(self) -> Indices:
        return np.concatenate([archive.index.lengths for archive in self._archives])[self._entries]

    def describe(self) -> Iterator[tuple[str, Specs]]:
        specs = {}
        if audio := self.feature_extractor:
            channels = () if audio.num_channels is None else (audio.num_channels,)
            specs["data"] = KeySpec("float32", (None, *channels, audio.get_feature_dimension()))
        if self.targets:
            specs["classes"] = KeySpec("int32", classes=self.targets.num_labels)
        yield self._archives[0].label, specs | {"orth": KeySpec("uint8", classes=256), "raw": KeySpec("string", ())}

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return ({"classes": self.targets.labels} if self.targets else {}) | {"orth": list(BYTE_LABELS)}

    def supports_seq_order_sorting(self) -> bool:
        return True

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self._entries)

    def get_all_tags(self) -> list[str]:
        return self._tags

    def have_get_corpus_seq(self) -> bool:
        return True

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        seq = self._read(corpus_seq_idx)
        return DatasetSeq(corpus_seq_idx, seq.features, seq_tag=seq.tag)

    def _read(self, corpus_number: int) -> Seq:
        entry = self._entries.item(corpus_number)
        owner = bisect_right(self._firsts, entry) - 1
        archive, number = self._archives[owner], entry - self._firsts[owner]
        tag, orth = archive.index.tags[number].decode(), archive.index.texts[number]
        text = orth.decode()
        features: Features = {}
        if self.feature_extractor:
            content = archive.audio(number)
            try:
                features["data"] = self.feature_extractor.get_audio_features_from_raw_bytes(content, seq_name=tag)
            except DataError as error:
                raise DataError(f"{archive.where(number)}: {error}") from None
        if self.targets:
            try:
                features["classes"] = np.array(self.targets.get_seq(self.targets_post_process(text)), np.int32)
            except DataError as error:
                raise type(error)(f"{archive.label}, sequence {tag!r}: {error}") from None
        features["orth"], features["raw"] = np.frombuffer(bytearray(orth), np.uint8), np.array(text)
        return Seq(tag, features)

    @cached_property
    def _tags(self) -> list[str]:
        tags = [tag for archive in self._archives for tag in archive.index.tags]
        return [tags[entry].decode() for entry in self._entries.tolist()]

    # Opening

    def _names(self, files: list[File], given: str | Sequence[str] | None, *, follows_links: bool) -> Sequence[str]:
        if given is None:
            return [_name_of(os.path.realpath(label) if follows_links else label) for label in map(source_of, files)]
        if not isinstance(given, str) and len(given) != len(files):
            raise ConfigError(f"{self}: content_name must be one name, or one for each of the {len(files)} paths.")
        return [given] * len(files) if isinstance(given, str) else given

    def _location(self, file: File, name: str, is_cached: bool) -> Location:
        if os.path.isdir(label := source_of(file)):
            folder = os.path.abspath(label)
            return Location(label.rstrip("/"), folder, os.path.basename(folder))
        return Location(label, local_path(self, file, is_cached), name)

    def _with_index_files(self, places: list[Location]) -> Iterator[tuple[Location, Location | None]]:
        """Each zip or folder, with its index if that is a file of its own."""
        index_files = [place for place in places if place.label.endswith(_INDEX_SUFFIX)]
        archives = [place for place in places if place not in index_files]
        if not archives and not self.feature_extractor:
            yield from zip(index_files, index_files, strict=True)
            return
        by_name = {file.name: file for file in index_files}
        for file in index_files:
            if by_name[file.name] != file or all(archive.name != file.name for archive in archives):
                raise ConfigError(f"{self}: {file.label} must be the only index for a {file.name}.zip in `path`.")
        for place in archives:
            beside = Location(f"{place.label}.txt", f"{place.path}.txt", place.name)
            yield place, by_name.get(place.name, beside if os.path.isdir(place.path) else None)

    def _listed(self, segment_file: Path | None) -> Indices:
        labels = ", ".join(archive.label for archive in self._archives)
        if not self._firsts[-1]:
            raise DataError(f"{self}: there are no sequences in {labels:.300}.")
        if not segment_file:
            return np.arange(self._firsts[-1])
        wanted, tags = set(read_tags(segment_file)), [tag.decode() for one in self._archives for tag in one.index.tags]
        if not len(listed := np.flatnonzero([tag in wanted for tag in tags])):
            raise DataError(f"{self}: {segment_file} has none of the tags in {labels:.300}, such as {tags[0]!r}.")
        return listed

    def _subset(self, entries: Indices, size: float | None, seed: int) -> Indices:
        if not size:
            return entries
        count = int(len(entries) * size) if isinstance(size, float) and 0 < size < 1 else size
        if not isinstance(count, int) or count < 1:
            raise ConfigError(
                f"{self}: fixed_random_subset must be a whole number, or a share below 1 that leaves at least one of "
                f"the {len(entries)} sequences, but is {size!r}."
            )
        return np.random.RandomState(seed).permutation(entries)[:count]

    def _require_audio(self) -> None:
        needed = self._entries if self.seq_tags_filter is None else self._entries[self.passes_filter()]
        for archive, (first, end) in zip(self._archives, pairwise(self._firsts), strict=True):
            archive.require_audio(needed[(first <= needed) & (needed < end)] - first)


def _name_of(path: str) -> str:
    name = os.path.basename(path)
    return name.removesuffix(_INDEX_SUFFIX) if name.endswith(_INDEX_SUFFIX) else os.path.splitext(name)[0]
