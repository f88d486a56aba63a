"""From utterances in any order to a corpus, with each checked against its audio file."""

from __future__ import annotations

import math
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

from jobs.lib.corpus import Corpus, Recording, Segment, Speaker
from returnn_runtime.corpus.reading import spooled_corpora
from returnn_runtime.corpus.writing import NOT_IN_XML
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_output import write_lines

_NOT_IN_NAMES = re.compile(r"[\s/#]+")  # each has a meaning in tags, or in STM and CTM files


class Utterance(NamedTuple):
    """``where`` is its file and line. Without a ``name`` it is numbered, and its ``end`` defaults to the audio's."""

    where: str
    recording: str
    audio: str
    text: str
    name: str | None = None
    speaker: str | None = None
    gender: str | None = None
    start: float = 0.0
    end: float | None = None


def assemble(
    utterances: Iterable[Utterance], source: str, name: str, corpus_file: os.PathLike[str], tag_file: os.PathLike[str]
) -> tuple[int, float]:
    """Returns the number of segments and their seconds."""
    seconds = 0.0
    with spooled_corpora() as new_corpus:
        corpus = new_corpus()
        corpus.name = name
        for group in _by_recording(utterances):
            corpus.add_recording(recording := _recording(group))
            seconds += sum(segment.end - segment.start for segment in recording.segments)
            _describe_speakers(corpus, group)
        if not corpus.recordings:
            raise DataError(f"{source} has no utterances.")
        corpus.dump(corpus_file)
        return write_lines(tag_file, map(Segment.fullname, corpus.segments())), seconds


def _by_recording(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    """In the order of first mention. SQLite sorts on disk, so the number of utterances does not matter."""
    with closing(sqlite3.connect("")) as database:
        database.execute(f"CREATE TABLE said ({', '.join(f'[{field}]' for field in Utterance._fields)})")
        database.executemany(
            f"INSERT INTO said VALUES ({','.join('?' * len(Utterance._fields))})", map(_tidy, utterances)
        )
        rows = database.execute("SELECT * FROM said ORDER BY min(rowid) OVER (PARTITION BY recording), rowid")
        for _, group in groupby(map(Utterance._make, rows), key=lambda utterance: utterance.recording):
            yield list(group)


def _tidy(utterance: Utterance) -> Utterance:
    text = " ".join(utterance.text.split())
    if found := NOT_IN_XML.search(f"{text}{utterance.audio}{utterance.name}{utterance.speaker}"):
        raise DataError(f"{utterance.where}: the character {found[0]!r} is not text. Remove it.")
    name = utterance.name and _NOT_IN_NAMES.sub("_", utterance.name)
    return utterance._replace(text=text, name=name, recording=_NOT_IN_NAMES.sub("_", utterance.recording))


def _recording(utterances: list[Utterance]) -> Recording:
    from returnn_runtime.corpus.sound import MAX_OVERHANG

    first, recording = utterances[0], Recording()
    recording.name, recording.audio = first.recording, first.audio
    # Down to the four decimals of a Bliss file, so that no segment ends after its audio.
    length = math.floor(round(_length(first) * 1e4, 6)) / 1e4
    seen: dict[object, str] = {}
    for number, each in enumerate(utterances, 1):
        if each.audio != first.audio:
            raise DataError(
                f"{each.where}: {each.audio} and {first.audio} would both be {first.recording!r}. Rename one."
            )
        end = length if each.end is None else each.end
        if not 0 <= each.start < min(end, length) or end > length + MAX_OVERHANG:
            raise DataError(
                f"{each.where}: {each.start:g} to {end:g} s is empty or not inside {each.audio}, "
                f"which lasts {length:g} s. Times must be in seconds."
            )
        segment = Segment(start=each.start, end=min(end, length), orth=each.text, speaker_name=each.speaker)
        segment.name = each.name or str(number)
        for key in (segment.name, each.name or (each.start, end)):
            if (earlier := seen.setdefault(key, each.where)) != each.where:
                raise DataError(
                    f"{each.where} repeats the utterance of {earlier}. Remove one, or give each its own id."
                )
        recording.add_segment(segment)
    return recording


def _length(utterance: Utterance) -> float:
    import soundfile

    if not os.path.isfile(utterance.audio):
        raise DataError(f"{utterance.where}: there is no file {utterance.audio}. Correct the path, or audio_dir.")
    try:
        with open(utterance.audio, "rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if 0 < sound.frames < 2**62:
                return float(sound.frames / sound.samplerate)
            fault = "has no samples, or does not say how many"
    except soundfile.LibsndfileError as error:
        fault = f"is empty or damaged, or is not WAV, FLAC, Ogg or the like ({error.error_string})"
    raise DataError(f"{utterance.where}: {utterance.audio} {fault}.")


def _describe_speakers(corpus: Corpus, utterances: list[Utterance]) -> None:
    for utterance in utterances:
        if utterance.speaker and utterance.speaker not in corpus.speakers:
            speaker = Speaker()
            speaker.name, speaker.attribs = utterance.speaker, {"gender": utterance.gender} if utterance.gender else {}
            corpus.add_speaker(speaker)
