"""Bliss XML, as far as text datasets need it: the transcripts of a corpus, and the pronunciations of a lexicon."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder

from returnn_runtime.errors import DataError
from returnn_runtime.formats.xml_files import XmlReader, marked_encoding

_CORPUS_START = re.compile(r"\s*(?:<\?xml|(?:(?><!--.*?-->)\s*)*(?:<!DOCTYPE corpus|<corpus[\s>/]))", re.DOTALL)


def is_corpus(head: bytes) -> bool:
    """Whether a file that begins so is XML rather than lines of text, which may have tags such as `<s>` too."""
    return bool(_CORPUS_START.match(head.decode(marked_encoding(head) or "latin-1", "replace").lstrip("\ufeff")))


def read_transcripts(blocks: Iterable[bytes], source: str) -> Iterator[str]:
    for line, segment in _elements(blocks, source, "corpus", {"segment"}):
        if (orth := segment.find("orth")) is None:
            raise DataError(f"{source}, line {line}: the segment {segment.get('name')!r} has no <orth>.")
        yield " ".join((orth.text or "").split())


@dataclass
class Lexicon:
    """`words` has the pronunciations of each, as phonemes with spaces between."""

    phonemes: list[str]
    words: dict[str, list[str]]


def read_lexicon(blocks: Iterable[bytes], source: str) -> Lexicon:
    lexicon = Lexicon([], {})
    for line, element in _elements(blocks, source, "lexicon", {"phoneme", "lemma"}):
        if element.tag == "phoneme":
            _add_phoneme(lexicon.phonemes, element, f"{source}, line {line}")
        spoken = [(phon.text or "").strip() for phon in element.findall("phon")]
        for word in ((orth.text or "").strip() for orth in element.findall("orth")):
            if lexicon.words.setdefault(word, spoken) != spoken:
                raise DataError(f"{source}, line {line}: {word!r} is in two lemmas that differ. Merge them.")
    return lexicon


def read_phonemes(blocks: Iterable[bytes], source: str) -> list[str]:
    """The inventory of a lexicon, whatever its lemmas are like."""
    phonemes: list[str] = []
    for line, element in _elements(blocks, source, "lexicon", {"phoneme", "lemma"}):
        if element.tag == "phoneme":
            _add_phoneme(phonemes, element, f"{source}, line {line}")
    return phonemes


def _add_phoneme(phonemes: list[str], element: Element, where: str) -> None:
    if not (symbol := element.findtext("symbol", "").strip()) or symbol in phonemes:
        raise DataError(f"{where}: each phoneme needs a <symbol> of its own, unlike {symbol!r}.")
    phonemes.append(symbol)


def _elements(blocks: Iterable[bytes], source: str, root: str, tags: Container[str]) -> Iterator[tuple[int, Element]]:
    """Each element with one of `tags`, and the line where it ends. It is emptied once the next is asked for."""
    reader, builder = XmlReader(blocks, source, root), TreeBuilder()
    found: list[tuple[int, Element]] = []

    def end(tag: str) -> None:
        element = builder.end(tag)
        if tag in tags:
            found.append((reader.line, element))
        elif tag == "include":
            reader.refuse("<include> is not supported. List that file itself")

    for _ in reader.steps(builder.start, end, builder.data):
        for line, element in found:
            yield line, element
            element.clear()
        found.clear()
