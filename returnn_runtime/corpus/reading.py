"""From Bliss XML to a corpus, in memory or spooled."""

import math
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from returnn_runtime.corpus.parts import Corpus, Recording, Section, Segment, Speaker
from returnn_runtime.corpus.spool import SpooledRecordings
from returnn_runtime.corpus.writing import ORTH_ELEMENTS
from returnn_runtime.formats.text_files import open_bytes, unpacked_blocks
from returnn_runtime.formats.xml_files import XmlReader

MAX_DEPTH = 100  # of elements, through all included files
MAX_INCLUDES = 100_000

_PLACES: dict[str, Any] = {
    "corpus": (),
    "subcorpus": Corpus,
    "include": Corpus,
    "recording": Corpus,
    "segment": Recording,
    "speaker-description": Section,
    "speaker": (Section, Segment),
    **dict.fromkeys(ORTH_ELEMENTS, Segment),
}
_GAP = re.compile(r"[ \n]{2,}|\n")


def read_into(
    corpus: Corpus,
    path: str | os.PathLike[str],
    *,
    reformat_orth: bool = True,
    new_corpus: Callable[[], Corpus] = Corpus,
) -> None:
    _File(os.fspath(path), corpus, new_corpus, reformat_orth, included=[], depth=0).read()


@contextmanager
def spooled_corpora() -> Iterator[Callable[[], Corpus]]:
    """A maker of empty corpora whose recordings are kept on disk, until the block ends."""

    def new_corpus() -> Corpus:
        corpus = Corpus()
        corpus.recordings = SpooledRecordings(file, corpus)
        return corpus

    with tempfile.TemporaryFile() as file:
        yield new_corpus


@contextmanager
def open_corpus(path: str | os.PathLike[str]) -> Iterator[Corpus]:
    """A corpus of any size, to read from. Only the recording in hand is in memory, and changes to it do not last."""
    with spooled_corpora() as new_corpus:
        read_into(corpus := new_corpus(), path, new_corpus=new_corpus)
        yield corpus


class _File:
    """Adds the content of one file to a corpus. `included` lists the files that others have brought in so far."""

    def __init__(
        self,
        path: str,
        corpus: Corpus,
        new_corpus: Callable[[], Corpus],
        reformat: bool,
        included: list[str],
        depth: int,
    ) -> None:
        self._path, self._corpus, self._new_corpus, self._reformat = path, corpus, new_corpus, reformat
        self._included, self._depth = included, depth
        self._open: list[Any] = []  # the innermost part, for each open element
        self._text: list[str] = []

    def read(self) -> None:
        with open_bytes(self._path) as file:
            self._xml = XmlReader(unpacked_blocks(file, self._path), self._path, "corpus")
            deque(self._xml.steps(self._start, self._end, self._text.append), maxlen=0)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._depth + len(self._open) >= MAX_DEPTH:
            self._xml.refuse(f"elements are nested over {MAX_DEPTH} deep. Does a file include itself")
        try:
            self._open.append(self._part(tag, attributes, self._open[-1]) if self._open else self._root(attributes))
        except KeyError as error:
            self._xml.refuse(f"<{tag}> needs the attribute {error}")

    def _root(self, attributes: dict[str, str]) -> Corpus:
        if not self._depth:
            self._corpus.name = attributes["name"]
        return self._corpus

    def _part(self, tag: str, attributes: dict[str, str], outer: Any) -> Any:
        if tag in ORTH_ELEMENTS or isinstance(outer, Speaker):
            self._text.clear()
        if not isinstance(outer, _PLACES.get(tag, object)):
            self._xml.refuse(f"<{tag}> cannot stand inside a {type(outer).__name__.lower()}")
        part = outer
        match tag:
            case "segment":
                part = Segment(start=self._seconds(attributes, "start"), end=self._seconds(attributes, "end"))
                part.name = attributes.get("name", str(len(outer.segments) + 1))
                if (track := attributes.get("track")) is not None:
                    if not track.strip().isdecimal():
                        self._xml.refuse(f"track must be a whole number from 0, not {track!r}")
                    part.track = int(track)
                outer.add_segment(part)
            case "speaker":
                outer.speaker_name = attributes["name"]
            case "recording":
                part = Recording()
                part.name, part.audio = attributes["name"], attributes["audio"]
            case "speaker-description":
                part = Speaker()
                part.name = attributes.get("name")
                if part.name is None:
                    outer.default_speaker = part
                else:
                    outer.speakers[part.name] = part
            case "subcorpus":
                part = self._new_corpus()
                part.name = attributes["name"]
                outer.add_subcorpus(part)
            case "include":
                self._include(os.path.join(os.path.dirname(self._path), attributes["file"]), outer)
        return part

    def _include(self, path: str, corpus: Corpus) -> None:
        self._included.append(path)
        if len(self._included) > MAX_INCLUDES:
            self._xml.refuse(f"over {MAX_INCLUDES:,} files are included")
        if not os.path.isfile(path):
            self._xml.refuse(f"the included file {path} does not exist")
        _File(path, corpus, self._new_corpus, self._reformat, self._included, self._depth + len(self._open)).read()

    def _end(self, tag: str) -> None:
        part = self._open.pop()
        if tag in ORTH_ELEMENTS:
            text = "".join(self._text).strip()
            setattr(part, ORTH_ELEMENTS[tag], _GAP.sub(" ", text) if self._reformat else text)
        elif tag == "recording":
            self._open[-1].add_recording(part)  # only now, as a spool takes a copy
            self._text.clear()
        elif isinstance(part, Speaker) and tag != "speaker-description":
            part.attribs[tag] = "".join(self._text).strip()

    def _seconds(self, attributes: dict[str, str], name: str) -> float:
        text = attributes.get(name, "0")
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
        if math.isnan(seconds):
            self._xml.refuse(f"{name} must be in seconds, with a decimal point, not {text!r}")
        return seconds
