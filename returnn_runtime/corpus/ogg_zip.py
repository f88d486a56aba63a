"""From a corpus to the archive that `OggZipDataset` reads: NAME.txt, and an Ogg Vorbis file for each segment."""

import io
import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import soundfile

from returnn_runtime.corpus.parts import Segment
from returnn_runtime.corpus.reading import open_corpus
from returnn_runtime.corpus.selecting import listed_segments, once_each
from returnn_runtime.corpus.sound import MAX_OVERHANG, Samples, Sounds, resampled
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.atomic import atomic_path

File = str | os.PathLike[str]

_BLOCK = 16384  # libvorbis takes each write on its stack
_QUALITY = 0.3  # FFmpeg's default
_MAX_RATE = 200_000  # libsndfile crashes on what Vorbis cannot encode


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """`copies` takes Ogg files as they are. Without a `sample_rate` or `channels`, each file keeps its own."""

    has_audio: bool = True
    copies: bool = False
    sample_rate: int | None = None
    channels: int | None = None


def write_ogg_zip(corpus_file: File, output: File, conversion: Conversion, segment_file: File | None = None) -> None:
    sounds = Sounds(corpus_file)
    with open_corpus(corpus_file) as corpus, _create(output) as (archive, name, index):
        # From the whole corpus, so that archives of its parts can be merged.
        folder_of = _Folders(sounds.locate(recording.audio) for recording in corpus.all_recordings())
        files: set[str] = set()
        for segment in once_each(listed_segments(corpus, segment_file, needs_all=True)):
            audio, tag = sounds.locate(segment.recording.audio), segment.fullname()
            if segment.end == math.inf:
                segment.end = sounds.read(audio).seconds
            if not 0 <= segment.start < segment.end:
                raise DataError(f"The segment {tag!r} runs from {segment.start} to {segment.end} s. Correct its times.")
            file = f"{folder_of(audio)}/{_seconds(segment.start)}_{_seconds(segment.end)}.ogg"
            if conversion.has_audio and file not in files:
                archive.writestr(_member(f"{name}/{file}"), _audio(segment, sounds, conversion))
            files.add(file)
            text = " ".join(segment.transcript().split())
            entry = {"text": text, "speaker_name": segment.speaker_name, "file": file, "seq_name": tag}
            index.write(f"{repr(entry)[:-1]}, 'duration': {_seconds(segment.end - segment.start)}}},\n".encode())
        if not files:
            raise DataError(f"{os.fspath(segment_file or corpus_file)} has no segments.")


def merge_ogg_zips(parts: Sequence[File], output: File) -> None:
    """For archives that `write_ogg_zip` has made from one corpus."""
    with _create(output) as (archive, name, index):
        files: set[str] = set()
        for part in parts:
            with zipfile.ZipFile(part) as source:
                for member in source.namelist():
                    if not (file := member.partition("/")[2]):
                        index.write(source.read(member).removeprefix(b"[\n").removesuffix(b"]\n"))
                    elif file not in files:
                        files.add(file)
                        archive.writestr(_member(f"{name}/{file}"), source.read(member))


@contextmanager
def _create(output: File) -> Iterator[tuple[zipfile.ZipFile, str, IO[bytes]]]:
    """The archive, its NAME, and a file for the entries of its index."""
    if Path(output).suffix != ".zip":
        raise ConfigError(f"{os.fspath(output)}: the name of an OggZip must end in .zip.")
    name = Path(output).stem
    with atomic_path(output) as partial, zipfile.ZipFile(partial, "w") as archive, tempfile.TemporaryFile() as index:
        index.write(b"[\n")
        yield archive, name, index
        index.write(b"]\n")
        member = _member(f"{name}.txt")
        member.file_size = index.tell()
        index.seek(0)
        with archive.open(member, "w") as packed:
            shutil.copyfileobj(index, packed)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return member


class _Folders:
    """Names a recording's folder after its file, less the leading folders and the extension that all have."""

    def __init__(self, files: Iterable[str]) -> None:
        folders, endings = set(), set()
        for file in map(os.path.normpath, files):
            folders.add(os.path.dirname(file))
            endings.add(os.path.splitext(file)[1])
        self._start = os.path.commonpath(list(folders)) if folders else os.sep
        self._ending = endings.pop() if len(endings) == 1 else ""

    def __call__(self, file: str) -> str:
        return os.path.relpath(file, self._start).removesuffix(self._ending)


def _seconds(value: float) -> str:
    """With four decimals, as in a Bliss file, or with all that it has."""
    return f"{value:.4f}" if abs(value - round(value, 4)) < 1e-9 else repr(round(value, 9))


def _audio(segment: Segment, sounds: Sounds, conversion: Conversion) -> bytes:
    sound, tag = sounds.read(segment.recording.audio), segment.fullname()
    samples = sound.between(segment.start, segment.end, tag)
    if conversion.copies:
        content = Path(sound.file).read_bytes()
        if not content.startswith(b"OggS") or segment.start or segment.end < sound.seconds - MAX_OVERHANG:
            raise DataError(f"The segment {tag!r} is not a whole Ogg file ({sound.file}). Turn no_conversion off.")
        return content
    if conversion.channels not in (None, samples.shape[1]):
        samples = samples.mean(axis=1, keepdims=True).repeat(conversion.channels or 1, axis=1)
    if (rate := conversion.sample_rate or sound.rate) > _MAX_RATE:
        raise DataError(f"{sound.file}: Ogg Vorbis cannot hold {rate} Hz. Resample the file.")
    return _encoded(resampled(samples, sound.rate, rate), rate)


def _encoded(samples: Samples, rate: int) -> bytes:
    content = io.BytesIO()
    with soundfile.SoundFile(
        content, "w", rate, samples.shape[1], format="OGG", compression_level=1 - _QUALITY
    ) as file:
        for start in range(0, len(samples), _BLOCK):
            file.write(samples[start : start + _BLOCK])
    return content.getvalue()
