"""Texts by tag, as a Python literal: ``{tag: text}``, or for n-best lists ``{tag: [(score, text), ...]}``."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from typing import Any

from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import open_text, parse_literal, read_text
from returnn_runtime.formats.text_output import create_text

File = str | os.PathLike[str]
NBest = list[tuple[float, str]]
Entry = str | NBest

_PIECE_CHARACTERS = 1 << 18


def read_entries(path: File) -> dict[str, Entry]:
    source = os.fspath(path)
    try:
        entries = _parse(source)
    except _RepeatedTag as repeated:
        raise DataError(f"{source}: the tag {repeated.args[0]!r} is there twice. Remove one.") from None
    if not isinstance(entries, dict):
        raise DataError(f"{source} must hold a dict from tag to text, but holds {entries!r:.60}.")
    for tag, entry in entries.items():
        if not isinstance(tag, str) or not (isinstance(entry, str) or _is_n_best(entry)):
            raise DataError(f"{source}: {tag!r} must have a text or a list of (score, text), but has {entry!r:.100}.")
    return entries


def read_texts(path: File) -> dict[str, str]:
    return _all_of(str, path, "an n-best list. Apply SearchTakeBestJob first")


def read_n_best(path: File) -> dict[str, NBest]:
    return _all_of(list, path, "one text, but this job needs n-best lists")


def require_tags(tags: Iterable[str], hypotheses: Container[str], source: str) -> None:
    if missing := [tag for tag in tags if tag not in hypotheses]:
        raise DataError(
            f"{source} has no hypothesis for {len(missing)} segment(s), such as {missing[0]!r}. "
            "Recognize all of them, or take them out of the reference."
        )


def write_entries(path: File, entries: Iterable[tuple[str, Entry]]) -> None:
    with create_text(path) as file:
        file.write("{\n")
        for tag, entry in entries:
            if isinstance(entry, str):
                file.write(f"{tag!r}: {entry!r},\n")
            else:
                file.writelines([f"{tag!r}: [\n", *(f"({score:f}, {text!r}),\n" for score, text in entry), "],\n"])
        file.write("}\n")


def _all_of(kind: type, path: File, complaint: str) -> dict[str, Any]:
    entries = read_entries(path)
    for tag, entry in entries.items():
        if not isinstance(entry, kind):
            raise DataError(f"{os.fspath(path)}: {tag!r} has {complaint}.")
    return entries


def _is_n_best(entry: object) -> bool:
    return isinstance(entry, list) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], int | float) and type(pair[1]) is str
        for pair in entry
    )


class _CannotCut(Exception):
    """The file is malformed, or has another layout than an entry for each unindented line that begins with a quote."""


class _RepeatedTag(Exception):
    """Python would keep the last entry, and a reference would silently lose an utterance."""


def _parse(source: str) -> Any:
    try:
        return _once_each(pair for text in _pieces(source) for pair in _parse_piece(text, source).items())
    except _CannotCut:
        return parse_literal(read_text(source), source, make_dict=_once_each)


def _once_each(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    entries = {}
    for tag, entry in pairs:
        if tag in entries:
            raise _RepeatedTag(tag)
        entries[tag] = entry
    return entries


def _parse_piece(text: str, source: str) -> dict[Any, Any]:
    try:
        piece = parse_literal(text, source, make_dict=_once_each)
    except DataError:
        raise _CannotCut from None
    if not isinstance(piece, dict):
        raise _CannotCut
    return piece


def _pieces(source: str) -> Iterator[str]:
    """Dict literals. N-best lists need a syntax tree, which for a whole file would take fifty times its size."""
    lines: list[str] = []
    size = 0
    with open_text(source) as file:
        for line in file:
            if size > _PIECE_CHARACTERS and line.startswith(("'", '"')) and lines[-1].endswith(",\n"):
                yield "".join(chain(lines, "}"))
                lines, size = ["{"], 0
            lines.append(line)
            size += len(line)
    yield "".join(lines)
