"""A table with a row for each utterance."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from jobs.corpus.sources.assembly import Utterance
from jobs.corpus.sources.tables import Roles, plain_name, read_rows
from returnn_runtime.errors import DataError

_USUAL_NAMES = {
    "audio": (
        "audio",
        "audio_file",
        "audio_filepath",
        "audio_path",
        "file",
        "file_name",
        "path",
        "wav",
        "wav_filename",
    ),
    "text": ("text", "transcript", "transcription", "sentence", "orth"),
    "id": ("id", "utt_id", "utterance_id", "segment_id"),
    "speaker": ("speaker", "speaker_id", "spk_id", "client_id"),
    "start": ("start", "start_time", "begin", "offset"),
    "end": ("end", "end_time", "stop"),
    "duration": ("duration",),
}
_REQUIRED = ("audio", "text")


def column_names(columns: Mapping[str, str | None] | None) -> Roles:
    chosen = dict(columns or {})
    for role, name in chosen.items():
        if role not in _USUAL_NAMES or not (isinstance(name, str) or (name is None and role not in _REQUIRED)):
            raise ValueError(f"columns gives a name for any of {', '.join(_USUAL_NAMES)}, but has {role!r}: {name!r}.")
    taken = {plain_name(name) for name in chosen.values() if name}
    usual = {role: [name for name in names if plain_name(name) not in taken] for role, names in _USUAL_NAMES.items()}
    return usual | {role: [name] if name else [] for role, name in chosen.items()}


def utterances(file: str, audio_dir: str, columns: Mapping[str, str | None] | None) -> Iterator[Utterance]:
    required = dict.fromkeys([*_REQUIRED, *(role for role, name in (columns or {}).items() if name)])
    for row in read_rows(file, column_names(columns), required):
        if not (written := row.cells["audio"]):
            raise DataError(f"{row.where} names no audio file.")
        audio = os.path.normpath(os.path.join(audio_dir, written))
        if "\\" in written and not os.path.exists(audio):  # typed on Windows
            audio = os.path.normpath(os.path.join(audio_dir, written.replace("\\", "/")))
        start, end = row.seconds("start"), row.seconds("end")
        # By itself, a duration only describes the file, roughly and in any unit.
        if end is None and start is not None and (duration := row.seconds("duration")) is not None:
            end = start + duration
        name = audio.removeprefix(os.path.normpath(audio_dir) + os.sep).lstrip(os.sep)
        yield Utterance(
            row.where,
            recording=os.path.splitext(name)[0],
            audio=audio,
            text=row.cells["text"],
            name=row.cells.get("id") or None,
            speaker=row.cells.get("speaker") or None,
            start=start or 0.0,
            end=end,
        )
