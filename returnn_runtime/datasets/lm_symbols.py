"""From a line to ids, by a table of words or characters."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby, pairwise
from typing import Any

from returnn_runtime.datasets.tag_files import Path
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.text_files import read_text
from returnn_runtime.vocabulary.base import UnknownLabelError
from returnn_runtime.vocabulary.files import LabelTable, read_labels

_BRACKET = re.compile(r"[][]")
_SPACES = re.compile(r"\s+")
_DICT_START = re.compile(r"""\s*\{\s*['"]""")


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """How a line falls into symbols. These are the keys of `parse_orth_opts`."""

    word_based: bool = False
    prefix: Sequence[str] = ()
    postfix: Sequence[str] = ()
    remove_chars: str = "(){}"
    square_brackets_for_specials: bool = True
    upper_case_special: bool = True

    def symbols(self, line: str) -> list[str]:
        for char in self.remove_chars:
            if char in line:
                line = line.replace(char, "")
        if "[" in line and self.square_brackets_for_specials:
            return [*self.prefix, *self.split(" ".join(line.split())), *self.postfix]
        return [*self.prefix, *(line.split() if self.word_based else " ".join(line.split())), *self.postfix]

    def split(self, text: str) -> Iterator[str]:
        """What is in square brackets is one symbol. With words, it begins one, which goes on to the next space."""
        special = ""
        for plain, following in _around_brackets(text):
            if self.word_based:
                first, *others = _SPACES.split(plain)
                yield from filter(None, [special + first, *others])
            else:
                yield from filter(None, [special, *plain])
            special = following.upper() if self.upper_case_special else following


def _around_brackets(text: str) -> Iterator[tuple[str, str]]:
    """Each stretch of plain text with the brackets that follow it, and last one with none."""
    plain_start = opening = depth = 0
    for bracket in _BRACKET.finditer(text):
        if bracket[0] == "[":
            opening, depth = opening if depth else bracket.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield text[plain_start:opening], text[opening : bracket.end()]
            plain_start = bracket.end()
    if depth:
        yield text[plain_start:opening], text[opening:]
    yield "" if depth else text[plain_start:], ""


class SymbolEncoder:
    """`table` is from the file `source`. `for_unknown` stands in for a symbol that it lacks, unless that is None."""

    def __init__(
        self,
        table: LabelTable,
        source: str,
        *,
        replace_file: Path | None,
        word_based: bool,
        word_end: str | None,
        seq_end: str | None,
        for_unknown: Sequence[str] | None,
        parse_orth_opts: Mapping[str, Any],
    ) -> None:
        if unknown := parse_orth_opts.keys() - {field.name for field in fields(Spelling)}:
            raise ConfigError(f"{min(unknown)!r} is not supported in parse_orth_opts.")
        self._ids, self._source, self._for_unknown = table.ids, source, for_unknown
        self._replacements = _read_replacements(replace_file, word_based) if replace_file else {}
        self._space, postfix = " ", [] if seq_end is None else [seq_end]
        if word_end and not word_based:
            self._space, postfix, self._replacements[" "] = word_end, [word_end, *postfix], [word_end]
        options: dict[str, Any] = {"word_based": word_based, "postfix": postfix, **parse_orth_opts}
        self._spelling = Spelling(**options)

    def encode(self, line: str) -> list[int]:
        symbols, ids = self._spelling.symbols(line), self._ids
        if replacements := self._replacements:
            symbols = [new for old in symbols for new in replacements.get(old, (old,))]
        try:
            return list(map(ids.__getitem__, self._with_single_spaces(symbols)))
        except KeyError as error:
            missing = error
        if (stand_in := self._for_unknown) is not None:
            symbols = [new for old in symbols for new in ((old,) if old in ids else stand_in)]
            try:
                return list(map(ids.__getitem__, self._with_single_spaces(symbols)))
            except KeyError as error:
                raise ConfigError(f"{self._source} has no symbol {missing}, nor the unknown_symbol {error}.") from None
        raise UnknownLabelError(f"{self._source} has no symbol {missing}. Add it, or set auto_replace_unknown_symbol.")

    def _with_single_spaces(self, symbols: list[str]) -> list[str]:
        space = self._space
        if self._spelling.word_based or (space, space) not in pairwise(symbols):
            return symbols
        return [symbol for key, run in groupby(symbols) for symbol in ([key] if key == space else run)]


def read_symbol_list(path: str) -> LabelTable:
    """One symbol a line. A single space is one."""
    symbols = read_text(path).rstrip("\r\n").splitlines()
    for number, symbol in enumerate(symbols or [""], 1):
        if not symbol or (symbol != " " and symbol != symbol.strip(" \t")):
            raise DataError(f"{path}, line {number}: expected a symbol with no space around it, found {symbol!r:.60}.")
    return LabelTable.of(symbols)


def read_symbol_map(path: str) -> LabelTable:
    """A dict from symbol to id, written out or pickled, or lines of a symbol and its id."""
    if path.endswith(".pkl") or _DICT_START.match(text := read_text(path)):
        return read_labels(path)
    pairs = []
    for number, line in enumerate(text.splitlines(), 1):
        match line.split():
            case [symbol, index] if index.isdecimal():
                pairs.append((int(index), symbol))
            case [_, *_]:
                raise DataError(f"{path}, line {number}: expected a symbol, a space and its id, found {line!r:.60}.")
    by_id = dict(pairs := sorted(pairs))
    if gaps := set(range(len(by_id) or 1)) - by_id.keys():
        raise DataError(f"{path}: no symbol has the id {min(gaps)}. Ids must run from 0 without gaps.")
    return LabelTable(list(by_id.values()), {symbol: index for index, symbol in pairs})


def _read_replacements(path: Path, word_based: bool) -> dict[str, Sequence[str]]:
    try:
        table = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{path} must be JSON, without comments: {error}.") from None
    if not isinstance(table, dict) or not all(isinstance(text, str) for text in table.values()):
        raise DataError(f"{path} must hold a dict from symbols to the text for each, but holds {table!r:.60}.")
    return {symbol: list(Spelling(word_based=word_based).split(text)) for symbol, text in table.items()}
