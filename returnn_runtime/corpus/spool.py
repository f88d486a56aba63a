"""Recordings that wait in a temporary file, so that a corpus of any size needs little memory."""

import marshal
import os
from array import array
from collections.abc import MutableSequence
from typing import IO, Any

from returnn_runtime.corpus.parts import Corpus, Recording, Segment, Speaker


class SpooledRecordings(MutableSequence[Recording]):
    """Gives a new copy on each access: a change lasts only if the recording is assigned back."""

    def __init__(self, file: IO[bytes], owner: Corpus) -> None:
        self._file, self._owner = file, owner
        self._starts, self._sizes = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        self._file.flush()
        recording = _unpacked(os.pread(self._file.fileno(), self._sizes[index], self._starts[index]))
        recording.corpus = self._owner
        return recording

    def __setitem__(self, index: Any, recording: Any) -> None:
        self._starts[index], self._sizes[index] = self._file.tell(), self._file.write(_packed(recording))

    def __delitem__(self, index: Any) -> None:
        del self._starts[index], self._sizes[index]

    def insert(self, index: int, value: Recording) -> None:
        self._starts.insert(index, self._file.tell())
        self._sizes.insert(index, self._file.write(_packed(value)))


def _packed(recording: Recording) -> bytes:
    speakers = filter(None, (recording.default_speaker, *recording.speakers.values()))
    segments = [vars(segment) | {"recording": None} for segment in recording.segments]
    return marshal.dumps((recording.name, recording.audio, recording.speaker_name, [*map(vars, speakers)], segments))


def _unpacked(content: bytes) -> Recording:
    recording = Recording()
    recording.name, recording.audio, recording.speaker_name, speakers, segments = marshal.loads(content)
    for attributes in speakers:
        vars(speaker := Speaker()).update(attributes)
        if speaker.name is None:
            recording.default_speaker = speaker
        else:
            recording.speakers[speaker.name] = speaker
    for attributes in segments:
        segment = Segment.__new__(Segment)
        segment.__dict__ = attributes
        recording.add_segment(segment)
    return recording
