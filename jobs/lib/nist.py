"""The files that sclite compares: STM for references, and CTM for hypotheses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import read_lines
from sisyphus import tk

TagMapping = Sequence[tuple[tuple[str, str, str], Mapping[int, tk.Path]]]
"""For each category: its STM label (id, heading, description), and the files that list its segments."""

CTM_HEADER = ";; <name> <track> <start> <duration> <word> <confidence>"


class Turn(NamedTuple):
    """One segment's text, and where it is."""

    tag: str
    recording: str
    start: float
    end: float
    text: str
    channel: int = 1
    speaker: str = ""


def cleaned(text: str, tokens: Iterable[str], punctuation: Iterable[str], *, fix_whitespace: bool) -> str:
    """Without the words ``tokens``, and without ``punctuation`` wherever it stands."""
    text = f" {text.strip()} "
    for token in tokens:
        text = re.sub(f" {re.escape(token)}(?= )", "", text)
    for mark in punctuation:
        text = text.replace(mark, "")
    return (re.sub(" +", " ", text) if fix_whitespace else text).strip()


def stm_lines(turns: Iterable[Turn], tag_mapping: TagMapping) -> Iterator[str]:
    members = [{tag for file in files.values() for tag in read_lines(file)} for _, files in tag_mapping]
    categories = [(label[0], tags) for (label, _), tags in zip(tag_mapping, members, strict=True)] + [("", set())]
    for turn in turns:
        labels = ",".join(name if turn.tag in tags else f"d{number}" for number, (name, tags) in enumerate(categories))
        speaker, text = "_".join((turn.speaker or turn.recording).split()), turn.text.replace("\n", " ")
        yield f"{_recording(turn)} {turn.channel} {speaker} {turn.start:5.2f} {turn.end:5.2f} <{labels}> {text}"
    for number in range(len(categories)):
        yield f';; LABEL "d{number}" "default{number}" "all other segments of category {number}"'
    for (name, heading, description), _ in tag_mapping:
        yield f';; LABEL "{name}" "{heading}" "{description}"'


def ctm_lines(turn: Turn, *, filter_tags: bool, has_pauses: bool) -> Iterator[str]:
    """The words last for 90% of the turn. The rest comes after each word if it ``has_pauses``, else after the last."""
    yield f";; {turn.tag} ({turn.start:f}-{turn.end:f})"
    words = turn.text.split()
    span, count = turn.end - turn.start, max(len(words), 1)
    step = span / count if has_pauses else span * 0.9 / count
    duration = step * 0.9 if has_pauses else step
    spoken = [(place, word) for place, word in enumerate(words) if not (filter_tags and word[0] + word[-1] == "[]")]
    for place, word in spoken or [(0, "<empty-sequence>")]:  # sclite needs a word in each recording
        yield f"{_recording(turn)} {turn.channel} {turn.start + step * place:f} {duration:f} {word} 0.99"


def _recording(turn: Turn) -> str:
    if turn.recording.split() != [turn.recording]:
        raise DataError(f"STM and CTM files cannot name the recording {turn.recording!r}. Remove its white space.")
    return turn.recording
