"""Bliss XML, as far as text datasets need it: the transcripts of a corpus, and the pronunciations of a lexicon."""

import codecs
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from returnn_runtime.errors import DataError

_CORPUS_START = re.compile(r"\s*(?:<\?xml|(?:(?><!--.*?-->)\s*)*(?:<!DOCTYPE corpus|<corpus[\s>/]))", re.DOTALL)


def is_corpus(head: bytes) -> bool:
    """Whether a file that begins so is XML rather than lines of text, which may have tags such as `<s>` too."""
    return bool(_CORPUS_START.match(head.decode(_marked_encoding(head) or "latin-1", "replace").lstrip("\ufeff")))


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
            if not (symbol := element.findtext("symbol", "").strip()) or symbol in lexicon.phonemes:
                raise DataError(f"{source}, line {line}: each phoneme needs a <symbol> of its own, unlike {symbol!r}.")
            lexicon.phonemes.append(symbol)
        spoken = [(phon.text or "").strip() for phon in element.findall("phon")]
        for word in ((orth.text or "").strip() for orth in element.findall("orth")):
            if lexicon.words.setdefault(word, spoken) != spoken:
                raise DataError(f"{source}, line {line}: {word!r} is in two lemmas that differ. Merge them.")
    return lexicon


def _elements(blocks: Iterable[bytes], source: str, root: str, tags: Container[str]) -> Iterator[tuple[int, Element]]:
    """Each element with one of `tags`, and the line where it ends. It is emptied once the next is asked for."""
    rest = iter(blocks)
    head = next(rest, b"")
    parser, builder = expat.ParserCreate(_marked_encoding(head)), TreeBuilder()
    found: list[tuple[int, Element]] = []

    def refuse(what: str) -> NoReturn:
        raise DataError(f"{source}, line {parser.CurrentLineNumber}: {what}.")

    def start_root(tag: str, attributes: dict[str, str]) -> None:
        if tag != root:
            refuse(f"expected a Bliss <{root}>, found <{tag}>")
        parser.StartElementHandler = builder.start
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        element = builder.end(tag)
        if tag in tags:
            found.append((parser.CurrentLineNumber, element))
        elif tag == "include":
            refuse("<include> is not supported. List that file itself")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start_root, end, builder.data
    parser.EntityDeclHandler = lambda name, *_: refuse(f"entities such as {name!r} are not expanded. Write it out")
    for block in chain([head], rest, [b""]):
        try:
            parser.Parse(block, not block)
        except DataError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for encodings
            raise DataError(f"{source}: the XML is malformed or cut short: {error}.") from None
        for line, element in found:
            yield line, element
            element.clear()
        found.clear()


def _marked_encoding(head: bytes) -> str | None:
    """A byte order mark beats the declaration, which editors leave as it was."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if head.startswith(codecs.BOM_UTF8) else None
