"""A Kaldi data directory: files whose lines each begin with an id."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from jobs.corpus.sources.assembly import Utterance
from jobs.corpus.sources.tables import seconds
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import open_text

_FLAC_PIPE = re.compile(r"(?:\S*/)?flac(?:\s+-[cds]+)+\s+(\S+)\s*\|")  # only decodes, which soundfile does too
_GENDERS = {"m": "male", "f": "female"}


def utterances(folder: str, audio_dir: str) -> Iterator[Utterance]:
    scp, text, segments, utt2spk, spk2gender = (
        _find(folder, name) for name in ("wav.scp", "text", "segments", "utt2spk", "spk2gender")
    )
    audio = {name: _audio(rest, where, audio_dir) for where, name, rest in keyed_lines(scp)}
    has_segments = os.path.exists(segments)
    spans = _table(segments) if has_segments else {name: f"{name} 0 -1" for name in audio}
    speakers, genders = _table(utt2spk), _table(spk2gender)
    for where, name, words in keyed_lines(text):
        if name not in spans:
            raise DataError(f"{where}: {name!r} is not in {segments if has_segments else scp}.")
        if speakers and not speakers.get(name):
            raise DataError(f"{where}: {name!r} has no speaker in {utt2spk}.")
        span, about = spans.pop(name).split(), f"{segments}, {name!r}"
        if len(span) != 3 or span[0] not in audio:
            raise DataError(f"{about}: expected a recording of wav.scp, a start and an end, found {' '.join(span)!r}.")
        start, end = seconds(span[1], f"{about}: the start"), seconds(span[2], f"{about}: the end")
        speaker = speakers.get(name)
        gender = _GENDERS.get(genders.get(speaker or "", "").lower())
        yield Utterance(where, span[0], audio[span[0]], words, name, speaker, gender, start, None if end == -1 else end)
    if spans:
        raise DataError(f"{text} lacks {len(spans)} utterances, such as {next(iter(spans))!r}. Add or remove them.")


def keyed_lines(file: str) -> Iterator[tuple[str, str, str]]:
    """The place, the id and the rest of each line that is not blank."""
    seen: set[str] = set()
    with open_text(file) as lines:
        for number, line in enumerate(lines, 1):
            if fields := line.split(maxsplit=1):
                if fields[0] in seen:
                    raise DataError(f"{file}, line {number}: {fields[0]!r} is there twice. Remove one.")
                seen.add(fields[0])
                yield f"{file}, line {number}", fields[0], "".join(fields[1:]).strip()


def _find(folder: str, name: str) -> str:
    file = os.path.join(folder, name)
    return f"{file}.gz" if not os.path.exists(file) and os.path.exists(f"{file}.gz") else file


def _table(file: str) -> dict[str, str]:
    return {name: rest for _, name, rest in keyed_lines(file)} if os.path.exists(file) else {}


def _audio(entry: str, where: str, audio_dir: str) -> str:
    if flac := _FLAC_PIPE.fullmatch(entry):
        entry = flac[1]
    elif entry.endswith("|") or not entry:
        raise DataError(f"{where}: {entry!r:.100} is no file, and commands are not run. Convert the audio first.")
    return os.path.normpath(os.path.join(audio_dir, entry))
