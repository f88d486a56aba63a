"""Merging corpora."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jobs.lib.corpus import Corpus, Recording, Speaker
from jobs.lib.enums import PortedEnum
from jobs.lib.mini_job import MiniJob
from returnn_runtime.corpus.reading import read_into, spooled_corpora
from returnn_runtime.errors import DataError
from sisyphus import tk

__all__ = ["MergeCorporaJob", "MergeStrategy"]


class MergeStrategy(PortedEnum):
    SUBCORPORA = 0
    """Each corpus becomes a subcorpus."""
    FLAT = 1
    """All recordings, at any depth, become the new corpus's own."""
    CONCATENATE = 2
    """The recordings and subcorpora of each become the new corpus's own."""
    MERGE_RECURSIVE = 3
    """The same, but recordings and subcorpora that have one name become one."""


class MergeCorporaJob(MiniJob):
    """``out_merged_corpus`` is called ``name``, which begins all its tags."""

    def __init__(
        self, bliss_corpora: Sequence[tk.Path], name: str, merge_strategy: MergeStrategy = MergeStrategy.SUBCORPORA
    ) -> None:
        if getattr(merge_strategy, "name", None) not in MergeStrategy.__members__:
            raise ValueError(f"merge_strategy must be a MergeStrategy, not {merge_strategy!r}.")
        self.bliss_corpora = bliss_corpora
        self.name = name
        self.merge_strategy = merge_strategy
        self.out_merged_corpus = self.output_path("merged.xml.gz")

    def run(self) -> None:
        add = _ADDERS[self.merge_strategy.name]  # by name, as the member may be i6_core's
        with spooled_corpora() as new_corpus:
            merged = new_corpus()
            merged.name = self.name
            for file in self.bliss_corpora:
                read_into(corpus := new_corpus(), file, new_corpus=new_corpus)
                add(merged, corpus)
            merged.dump(self.out_merged_corpus)


def _flatten(merged: Corpus, corpus: Corpus) -> None:
    for section in corpus.sections():
        merged.speakers |= section.speakers
        _adopt(merged, section.recordings)


def _concatenate(merged: Corpus, corpus: Corpus) -> None:
    merged.speakers |= corpus.speakers
    _adopt(merged, corpus.recordings)
    for subcorpus in corpus.subcorpora:
        _adopt_subcorpus(merged, subcorpus)


def _unite(merged: Corpus, corpus: Corpus) -> None:
    _unite_speakers(merged.speakers, corpus.speakers)
    places = {recording.name: place for place, recording in enumerate(merged.recordings)}
    for recording in corpus.recordings:
        if (place := places.get(recording.name)) is None:
            _adopt(merged, [recording])
        else:
            merged.recordings[place] = _united(merged.recordings[place], recording)
    namesakes = {subcorpus.name: subcorpus for subcorpus in merged.subcorpora}
    for subcorpus in corpus.subcorpora:
        if subcorpus.name in namesakes:
            _unite(namesakes[subcorpus.name], subcorpus)
        else:
            _adopt_subcorpus(merged, subcorpus)


def _adopt(merged: Corpus, recordings: Iterable[Recording]) -> None:
    for recording in recordings:
        recording.speaker_name = recording.speaker_name or _inherited_speaker(recording.corpus)
        merged.add_recording(recording)


def _adopt_subcorpus(merged: Corpus, subcorpus: Corpus) -> None:
    subcorpus.speaker_name = _inherited_speaker(subcorpus)
    merged.add_subcorpus(subcorpus)


def _inherited_speaker(section: Corpus | None) -> str | None:
    """What a part would lose when it leaves its corpus."""
    return None if section is None else section.speaker_name or _inherited_speaker(section.parent_corpus)


def _united(first: Recording, second: Recording) -> Recording:
    if first.audio != second.audio:
        raise DataError(
            f"The recording {first.fullname()!r} is {first.audio} in one corpus, {second.audio} in another."
        )
    _unite_speakers(first.speakers, second.speakers)
    known = {segment.name: segment for segment in first.segments}
    speaker, first_speaker = (each.speaker_name or _inherited_speaker(each.corpus) for each in (second, first))
    for segment in second.segments:
        if speaker != first_speaker:
            segment.speaker_name = segment.speaker_name or speaker
        if segment.name not in known:
            first.add_segment(segment)
        elif vars(segment) | {"recording": first} != vars(known[segment.name]):
            raise DataError(f"The segment {known[segment.name].fullname()!r} differs between corpora. Filter one out.")
    return first


def _unite_speakers(known: dict[str, Speaker], more: dict[str, Speaker]) -> None:
    for name, speaker in more.items():
        if known.setdefault(name, speaker).attribs != speaker.attribs:
            raise DataError(
                f"The speaker {name!r} is {known[name].attribs} in one corpus, {speaker.attribs} in another."
            )


_ADDERS = {"SUBCORPORA": Corpus.add_subcorpus, "FLAT": _flatten, "CONCATENATE": _concatenate, "MERGE_RECURSIVE": _unite}
