"""LibriSpeech's layout: ``SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt``, beside an audio file for each of its lines."""

from __future__ import annotations

import os
from collections.abc import Iterator

from jobs.corpus.sources.assembly import Utterance
from jobs.corpus.sources.kaldi import keyed_lines
from returnn_runtime.errors import DataError

_ENDINGS = (".flac", ".wav", ".ogg", ".opus", ".mp3")  # in order of preference


def utterances(root: str) -> Iterator[Utterance]:
    if not os.path.isdir(root):
        raise DataError(f"{root} is not a folder.")
    visited = set()
    for folder, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        if (place := os.path.realpath(folder)) in visited:  # links can form a circle
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from _chapter(folder, sorted(name for name in files if not name.startswith(".")))


def _chapter(folder: str, files: list[str]) -> Iterator[Utterance]:
    audio = {
        name[: -len(ending)]: name for ending in reversed(_ENDINGS) for name in files if name.lower().endswith(ending)
    }
    for file in (name for name in files if name.endswith((".trans.txt", ".trans.txt.gz"))):
        for where, name, text in keyed_lines(os.path.join(folder, file)):
            if name not in audio:
                raise DataError(f"{where}: there is no audio file for {name!r} beside it, such as {name}.flac.")
            yield Utterance(where, name, os.path.join(folder, audio.pop(name)), text, name, name.partition("-")[0])
    if audio:
        raise DataError(f"{folder}: no *.trans.txt has a line for {min(audio.values())}. Add one, or remove the file.")


def _raise(error: OSError) -> None:
    raise error
