"""A corpus as XML, in i6_core's layout."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_output import create_text

if TYPE_CHECKING:
    from returnn_runtime.corpus.parts import Corpus, Recording, Section, Segment, Speaker

ORTH_ELEMENTS = {"orth": "orth", "left-context-orth": "left_context_orth", "right-context-orth": "right_context_orth"}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_IN_QUOTES = _IN_TEXT | {'"': "&quot;", "\n": "&#10;", "\t": "&#9;"}
_SPECIAL = re.compile(f'[&<>"\r\n\t]|{NOT_IN_XML.pattern}')


def write_corpus(
    corpus: Corpus, path: str | os.PathLike[str], edit: Callable[[Recording], bool] = lambda _: True
) -> None:
    """`edit` may change each recording just before it is written, and says whether it is."""

    def write(section: Corpus, tag: str, indent: str) -> None:
        file.write(f'{indent}<{tag} name="{_quoted(section.name)}">\n')
        file.writelines(_speakers(section, f"{indent}  "))
        for recording in filter(edit, section.recordings):
            file.write("".join(recording_lines(recording, f"{indent}  ")))
        for subcorpus in section.subcorpora:
            write(subcorpus, "subcorpus", f"{indent}  ")
        file.write(f"{indent}</{tag}>\n")

    with create_text(path) as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n')
        write(corpus, "corpus", "")


def recording_lines(recording: Recording, indent: str) -> Iterator[str]:
    yield f'{indent}<recording name="{_quoted(recording.name)}" audio="{_quoted(recording.audio)}">\n'
    yield from _speakers(recording, f"{indent}  ")
    for segment in recording.segments:
        yield from segment_lines(segment, f"{indent}  ")
    yield f"{indent}</recording>\n"


def segment_lines(segment: Segment, indent: str) -> Iterator[str]:
    track = "" if segment.track is None else f' track="{segment.track}"'
    head = f'<segment name="{_quoted(segment.name)}" start="{segment.start:.4f}" end="{segment.end:.4f}"{track}>'
    children = list(_speaker_name(segment.speaker_name, f"{indent}  "))
    for tag, attribute in ORTH_ELEMENTS.items():
        if (text := getattr(segment, attribute)) is not None:
            children.append(f"{indent}  <{tag}> {_escaped(text, _IN_TEXT)} </{tag}>\n")
    return _element(head, children, "</segment>", indent)


def speaker_lines(speaker: Speaker, indent: str) -> Iterator[str]:
    name = "" if speaker.name is None else f' name="{_quoted(speaker.name)}"'
    children = [f"{indent}  <{tag}>{_escaped(text, _IN_TEXT)}</{tag}>\n" for tag, text in speaker.attribs.items()]
    return _element(f"<speaker-description{name}>", children, "</speaker-description>", indent)


def _element(head: str, children: list[str], tail: str, indent: str) -> Iterator[str]:
    return iter([f"{indent}{head}\n", *children, f"{indent}{tail}\n"] if children else [f"{indent}{head}{tail}\n"])


def _speakers(section: Section, indent: str) -> Iterator[str]:
    for speaker in filter(None, (section.default_speaker, *section.speakers.values())):
        yield from speaker_lines(speaker, indent)
    yield from _speaker_name(section.speaker_name, indent)


def _speaker_name(name: str | None, indent: str) -> Iterator[str]:
    if name is not None:
        yield f'{indent}<speaker name="{_quoted(name)}"/>\n'


def _quoted(value: object) -> str:
    return _escaped(value, _IN_QUOTES)


def _escaped(value: object, spellings: dict[str, str]) -> str:
    if not _SPECIAL.search(text := str(value)):
        return text
    if found := NOT_IN_XML.search(text):
        raise DataError(f"XML cannot hold the character {found[0]!r} of {text!r:.200}. Remove it.")
    return _SPECIAL.sub(lambda found: spellings.get(found[0], found[0]), text)
