"""What a Bliss corpus consists of, with the attributes and methods that i6_core gives each part."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import Any, TextIO

from returnn_runtime.corpus import writing
from returnn_runtime.errors import DataError


class Speaker:
    """`attribs` has the elements of its description, such as `gender`."""

    def __init__(self) -> None:
        self.name: Any = None
        self.attribs: dict[str, str] = {}

    def dump(self, out: TextIO, indentation: str = "") -> None:
        out.writelines(writing.speaker_lines(self, indentation))

    def __repr__(self) -> str:
        return f"<Speaker {self.name}>"


class Segment:
    """A stretch of a recording, in seconds, with its transcript `orth`. `track` is a channel, counted from 0."""

    def __init__(
        self,
        *,
        start: float = 0.0,
        end: float = 0.0,
        track: int | None = None,
        orth: str | None = None,
        left_context_orth: str | None = None,
        right_context_orth: str | None = None,
        speaker_name: str | None = None,
        recording: Recording | None = None,
    ) -> None:
        self.name: Any = None
        self.start, self.end, self.track = start, end, track
        self.orth, self.left_context_orth, self.right_context_orth = orth, left_context_orth, right_context_orth
        self.speaker_name = speaker_name
        self.recording: Any = recording

    def fullname(self) -> str:
        """The tag: `corpus/recording/segment`."""
        return f"{self.recording.fullname()}/{self.name}"

    def full_orth(self) -> str:
        return " ".join(filter(None, (self.left_context_orth, self.orth, self.right_context_orth)))

    def transcript(self) -> str:
        """`orth`, for those who cannot do without."""
        if self.orth is None:
            raise DataError(f"The segment {self.fullname()!r} has no <orth>. Add one, or filter the segment out.")
        return self.orth

    def speaker(self) -> Speaker | None:
        found: Speaker | None = self.recording.speaker(self.speaker_name)
        return found

    def dump(self, out: TextIO, indentation: str = "") -> None:
        out.writelines(writing.segment_lines(self, indentation))

    def __repr__(self) -> str:
        return f"<Segment {self.fullname() if self.recording else self.name} {self.start:.2f}-{self.end:.2f}>"


class Section:
    """A corpus or a recording. It may describe speakers, and name the one who speaks unless a segment names another."""

    def __init__(self) -> None:
        self.name: Any = None
        self.speaker_name: str | None = None
        self.default_speaker: Speaker | None = None
        self.speakers: dict[str, Speaker] = {}

    def _outer(self) -> Section | None:
        raise NotImplementedError

    def fullname(self) -> str:
        outer = self._outer()
        return f"{outer.fullname()}/{self.name}" if outer else str(self.name)

    def speaker(self, speaker_name: str | None = None, default_speaker: Speaker | None = None) -> Speaker | None:
        """The nearest description of that name, or else the nearest one without a name."""
        name = self.speaker_name if speaker_name is None else speaker_name
        if name is not None and name in self.speakers:
            return self.speakers[name]
        fallback, outer = default_speaker or self.default_speaker, self._outer()
        return outer.speaker(name, fallback) if outer else fallback

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.fullname()}>"


class Recording(Section):
    """The file `audio`, and its segments."""

    def __init__(self) -> None:
        super().__init__()
        self.audio: Any = None
        self.corpus: Corpus | None = None
        self.segments: list[Segment] = []

    def _outer(self) -> Section | None:
        return self.corpus

    def add_segment(self, segment: Segment) -> None:
        segment.recording = self
        self.segments.append(segment)

    def get_segment_mapping(self) -> dict[str, Segment]:
        return {segment.fullname(): segment for segment in self.segments}

    def dump(self, out: TextIO, indentation: str = "") -> None:
        out.writelines(writing.recording_lines(self, indentation))


class Corpus(Section):
    """Recordings and subcorpora. Its own recordings always come first."""

    def __init__(self) -> None:
        super().__init__()
        self.parent_corpus: Corpus | None = None
        self.subcorpora: list[Corpus] = []
        self.recordings: MutableSequence[Recording] = []

    def _outer(self) -> Section | None:
        return self.parent_corpus

    def load(self, path: str | os.PathLike[str], *, reformat_orth: bool = True) -> None:
        """Read a whole file into memory. `reformat_orth` puts each transcript on one line, with single spaces."""
        from returnn_runtime.corpus.reading import read_into  # which builds the classes of this module

        read_into(self, path, reformat_orth=reformat_orth)

    def dump(self, path: str | os.PathLike[str]) -> None:
        writing.write_corpus(self, path)

    def sections(self) -> Iterator[Corpus]:
        """This corpus and all inside it."""
        yield self
        for subcorpus in self.subcorpora:
            yield from subcorpus.sections()

    def all_recordings(self) -> Iterator[Recording]:
        return (recording for section in self.sections() for recording in section.recordings)

    def segments(self) -> Iterator[Segment]:
        return (segment for recording in self.all_recordings() for segment in recording.segments)

    def all_speakers(self) -> Iterator[Speaker]:
        return (speaker for section in self.sections() for speaker in section.speakers.values())

    def top_level_recordings(self) -> Iterator[Recording]:
        return iter(self.recordings)

    def top_level_subcorpora(self) -> Iterator[Corpus]:
        return iter(self.subcorpora)

    def top_level_speakers(self) -> Iterator[Speaker]:
        return iter(self.speakers.values())

    def get_recording_mapping(self) -> dict[str, Recording]:
        return {recording.fullname(): recording for recording in self.all_recordings()}

    def get_segment_mapping(self) -> dict[str, Segment]:
        return {segment.fullname(): segment for segment in self.segments()}

    def get_recording_by_name(self, name: str) -> Recording:
        found: Recording = self._named(name, self.all_recordings())
        return found

    def get_segment_by_name(self, name: str) -> Segment:
        found: Segment = self._named(name, self.segments())
        return found

    def _named(self, name: str, parts: Iterable[Recording | Segment]) -> Any:
        if (found := next((part for part in parts if part.fullname() == name), None)) is None:
            raise KeyError(f"{self!r} has nothing with the full name {name!r}.")
        return found

    def add_recording(self, recording: Recording) -> None:
        recording.corpus = self
        self.recordings.append(recording)

    def add_subcorpus(self, corpus: Corpus) -> None:
        corpus.parent_corpus = self
        self.subcorpora.append(corpus)

    def add_speaker(self, speaker: Speaker) -> None:
        self.speakers[speaker.name] = speaker

    def remove_recording(self, recording: Recording | str) -> None:
        """A string removes all that have this name."""
        self._remove(lambda each: recording in (each, each.name))

    def remove_recordings(self, recordings: Iterable[Recording]) -> None:
        names = {recording.fullname() for recording in recordings}
        self._remove(lambda each: each.fullname() in names)

    def _remove(self, is_unwanted: Callable[[Recording], bool]) -> None:
        for section in self.sections():
            section.recordings[:] = [each for each in section.recordings if not is_unwanted(each)]

    def filter_segments(self, filter_function: Callable[[Corpus, Recording, Segment], bool]) -> None:
        """Keep those for which it is true."""
        for section in self.sections():
            for recording in section.recordings:
                recording.segments = [each for each in recording.segments if filter_function(section, recording, each)]
