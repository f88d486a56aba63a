"""XML as people save it, parsed piece by piece and without expanding entities."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NoReturn
from xml.parsers import expat

from returnn_runtime.errors import DataError


class XmlReader:
    """Calls handlers for the content of `blocks`, whose outermost element must be the Bliss element `root`."""

    def __init__(self, blocks: Iterable[bytes], source: str, root: str) -> None:
        self._rest, self._source, self._root = iter(blocks), source, root
        self._head = next(self._rest, b"")
        self._parser = expat.ParserCreate(marked_encoding(self._head))

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def refuse(self, what: str) -> NoReturn:
        raise DataError(f"{self._source}, line {self.line}: {what}.")

    def steps(
        self,
        start: Callable[[str, dict[str, str]], object],
        end: Callable[[str], object],
        text: Callable[[str], object],
    ) -> Iterator[None]:
        """Pauses after each block."""

        def start_root(tag: str, attributes: dict[str, str]) -> None:
            if tag != self._root:
                self.refuse(f"expected a Bliss <{self._root}>, found <{tag}>")
            parser.StartElementHandler = start
            start(tag, attributes)

        def refuse_entity(name: str, *_: object) -> None:
            self.refuse(f"entities such as {name!r} are not expanded. Write it out")

        parser = self._parser
        parser.buffer_text, parser.EntityDeclHandler = True, refuse_entity
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start_root, end, text
        for block in chain([self._head], self._rest, [b""]):
            try:
                parser.Parse(block, not block)
            except DataError:
                raise
            except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for encodings
                raise DataError(f"{self._source}: the XML is malformed or cut short: {error}.") from None
            yield


def marked_encoding(head: bytes) -> str | None:
    """A byte order mark beats the declaration, which editors leave as it was."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if head.startswith(codecs.BOM_UTF8) else None
