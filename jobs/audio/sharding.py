"""Deals segments out to shards of about equal duration. The plan is kept in files in the current folder."""

from __future__ import annotations

import heapq
import json
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jobs.lib.corpus import Segment
from returnn_runtime.errors import DataError

if TYPE_CHECKING:
    from returnn_runtime.corpus.sound import Sounds

_PIECES_FILE = "segments.jsonl"
_RUNS_PER_SHARD = 32  # at least, so shards differ by at most this part of one, or by one segment


class Piece(NamedTuple):
    """All that a shard's task needs of a segment."""

    tag: str
    audio: str
    start: float
    end: float
    track: int | None
    text: str


def plan_shards(segments: Iterable[Segment], count: int, sounds: Sounds, *, needs_text: bool) -> None:
    offsets, durations, begins_file = array("q"), array("d"), bytearray()
    with open(_PIECES_FILE, "wb") as file:
        previous = None
        for segment in segments:
            audio, text = segment.recording.audio, " ".join(segment.transcript().split()) if needs_text else ""
            end = sounds.read(audio).seconds if segment.end == math.inf else segment.end
            if not 0 <= segment.start < end:
                raise DataError(
                    f"The segment {segment.fullname()!r} runs from {segment.start} to {end} s. Correct that."
                )
            offsets.append(file.tell())
            durations.append(end - segment.start)
            begins_file.append(audio != previous)
            previous = audio
            piece = Piece(segment.fullname(), audio, segment.start, segment.end, segment.track, text)
            file.write(json.dumps(piece).encode() + b"\n")
    if len(offsets) < count:
        raise DataError(f"There are {len(offsets)} segments for {count} shard(s). Each needs at least one.")
    for number, members in enumerate(deal(durations, begins_file, count), 1):
        Path(f"shard.{number}.json").write_text(json.dumps([offsets[member] for member in members]))


def deal(durations: Sequence[float], begins_file: Sequence[int], count: int) -> list[list[int]]:
    """The longest run goes to the emptiest shard, so each also gets a share of all lengths and speakers."""
    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    runs = list(_runs(durations, begins_file, sum(durations) / count / _RUNS_PER_SHARD))
    if len(runs) < count:
        runs = list(_runs(durations, begins_file, 0))
    for seconds, first, end in sorted(runs, reverse=True):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + seconds, number))
        shards[number] += range(first, end)
    return [sorted(members) for members in shards]


def _runs(durations: Sequence[float], begins_file: Sequence[int], limit: float) -> Iterator[tuple[float, int, int]]:
    """Neighbours in one file stay together up to ``limit`` seconds, since a shard decodes whole files."""
    first, seconds = 0, 0.0
    for place, duration in enumerate(durations):
        if place and (begins_file[place] or seconds + duration > limit):
            yield seconds, first, place
            first, seconds = place, 0.0
        seconds += duration
    yield seconds, first, len(durations)


def read_shard(number: int) -> Iterator[Piece]:
    with open(_PIECES_FILE, "rb") as file:
        for offset in json.loads(Path(f"shard.{number}.json").read_text()):
            file.seek(offset)
            yield Piece(*json.loads(file.readline()))
