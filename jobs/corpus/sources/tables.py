"""Tables as people save them: CSV with any usual separator, TSV or JSON Lines, with their columns found by name."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import open_text

Roles = Mapping[str, Sequence[str]]
"""For each role, the names that its column may have."""

_SEPARATORS = "\t,;|"
_HEADER_LINES = 50  # the header is looked for this far down
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass(frozen=True)
class Row:
    """``cells`` has the text for each role that the table has a column for. ``where`` is the file and line."""

    where: str
    cells: dict[str, str]
    has_decimal_commas: bool = False

    def seconds(self, role: str) -> float | None:
        text = self.cells.get(role)
        return seconds(text, f"{self.where}: {role}", has_decimal_commas=self.has_decimal_commas) if text else None


def seconds(text: str, what: str, *, has_decimal_commas: bool = False) -> float:
    if not _NUMBER.fullmatch(text):
        raise DataError(f"{what} must be a number of seconds, such as 12.5, not {text!r:.60}.")
    if _THOUSANDS.fullmatch(text) and not has_decimal_commas:
        raise DataError(f"{what} is {text!r}, where the comma may mark decimals or thousands. Use a decimal point.")
    return float(text.replace(",", "."))


def read_rows(file: str, roles: Roles, required: Collection[str]) -> Iterator[Row]:
    with open_text(file) as rest:
        head = list(islice(rest, _HEADER_LINES))
        first = next((line.strip() for line in head if line.strip()), "")
        if first.startswith("{"):
            yield from _json_rows(chain(head, rest), file, roles, required)
            return
        for number, line in enumerate(head, 1):
            for separator in _SEPARATORS:
                header = [cell.strip().strip('"') for cell in line.split(separator)]
                if all(_candidates(header, roles[role]) for role in required):
                    yield from _table_rows(chain([line], head[number:], rest), number, separator, file, roles)
                    return
    wanted = " and ".join(f"one of {', '.join(roles[role])}" for role in required)
    raise DataError(
        f"{file}: no header names {wanted}. The file begins with {first!r:.100}. Add a header, or name your columns "
        'as in columns={"audio": "clip", "text": "words"}. JSON must have one object on each line.'
    )


def _table_rows(lines: Iterable[str], first_line: int, separator: str, file: str, roles: Roles) -> Iterator[Row]:
    rows = _split(lines, first_line, separator, file)
    where, header = next(rows)
    places = _places(header, roles, where)
    width = max(place for place, name in enumerate(header) if name) + 1
    for where, cells in rows:
        if not any(cells) or cells == header:  # files that were joined repeat it
            continue
        if len(cells) < width or any(cells[len(header) :]) or (len(cells) > len(header) and any(cells[width:])):
            raise DataError(
                f"{where} has {len(cells)} cells, but the header has {width}. "
                f"Put quotes around a cell with {separator!r} in it, and remove rows that are no utterance."
            )
        yield Row(where, {role: cells[place] for role, place in places.items()}, has_decimal_commas=separator == ";")


def _split(lines: Iterable[str], first_line: int, separator: str, file: str) -> Iterator[tuple[str, list[str]]]:
    if separator in "\t|":  # here a quote is usually part of the text, and need not be closed
        for number, line in enumerate(lines, first_line):
            yield f"{file}, line {number}", [_unquoted(cell.strip()) for cell in line.split(separator)]
        return
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first_line
    try:
        for cells in reader:
            yield f"{file}, line {number}", [cell.strip() for cell in cells]
            number = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(
            f'{file}, line {number}: {error}. Close each quote, and write one inside a cell as "".'
        ) from None


def _unquoted(cell: str) -> str:
    return quoted[1].replace('""', '"').strip() if (quoted := _QUOTED.fullmatch(cell)) else cell


def _json_rows(lines: Iterable[str], file: str, roles: Roles, required: Collection[str]) -> Iterator[Row]:
    places: dict[tuple[str, ...], dict[str, int]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{file}, line {number}"
        try:  # Numbers keep their spelling, as they may be words.
            entry = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{where} is not one whole JSON object ({getattr(error, 'msg', error)}).") from None
        if not isinstance(entry, dict):
            raise DataError(f"{where} must be a JSON object, but is {entry!r:.60}.")
        if (keys := tuple(entry)) not in places:
            places[keys] = _places(keys, roles, where)
        cells = {role: entry[keys[place]] for role, place in places[keys].items() if entry[keys[place]] is not None}
        for role in (*required, *cells):
            if not isinstance(cells.get(role), str):
                raise DataError(f"{where} needs a string or number under one of {', '.join(roles[role])}.")
        yield Row(where, {role: text.strip() for role, text in cells.items()})


def _places(header: Sequence[str], roles: Roles, where: str) -> dict[str, int]:
    places = {}
    for role, names in roles.items():
        if len(found := _candidates(header, names)) > 1:
            raise DataError(
                f"{where}: both {header[found[0]]!r} and {header[found[1]]!r} could be the {role}. "
                f"Rename one, or choose by columns={{{role!r}: {header[found[0]]!r}}}."
            )
        if found:
            places[role] = found[0]
    return places


def _candidates(header: Sequence[str], names: Sequence[str]) -> list[int]:
    wanted = set(map(plain_name, names))
    return [place for place, name in enumerate(header) if plain_name(name) in wanted]


def plain_name(name: str) -> str:
    """`Audio Path`, `audioPath` and `audio_path` are one name, and so are `start` and `Start (s)`."""
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[](?:s|sec|seconds)[)\]]", "", name.casefold()))
