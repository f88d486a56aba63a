"""The files that define a vocabulary, read as data: labels, special symbols and BPE merges."""

import re
from typing import Any, NamedTuple

from returnn_runtime.errors import DataError
from returnn_runtime.formats.literals import parse_literal
from returnn_runtime.formats.plain_pickle import read_plain_pickle
from returnn_runtime.formats.text_files import read_text

_SPECIAL_SYMBOLS = ("unknown_label", "bos_label", "eos_label", "pad_label", "control_symbols", "user_defined_symbols")
_DICT_START = re.compile(r"""^\{\s*['"].*['"]: *\d""", re.MULTILINE)


class LabelTable(NamedTuple):
    """Neither follows from the other: labels may share an id, and a label may be listed twice."""

    labels: list[str]
    ids: dict[str, int]

    @classmethod
    def of(cls, labels: list[str]) -> "LabelTable":
        return cls(labels, {label: index for index, label in enumerate(labels)})


def read_labels(path: str, num_labels: int | None = None) -> LabelTable:
    """From a dict of label to id, written out or pickled, or from one label per line."""
    if path.endswith(".pkl"):
        return _from_dict(read_plain_pickle(path), path)
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return _from_dict(parse_literal(text, path), path)
    if text.rstrip().endswith("}") and (start := _DICT_START.search(text)):
        line = text.count("\n", 0, start.start()) + 1
        raise DataError(f"{path}, line {line}: a dict starts here. Remove the text above it.")
    return _from_lines(text.splitlines(), path, num_labels)


def _from_lines(lines: list[str], path: str, num_labels: int | None) -> LabelTable:
    # One space is a label of many vocabularies, and RETURNN takes a line as it stands.
    if num_labels is None and (spaced := [line for line in lines if line != line.strip(" \t") and line != " "]):
        raise DataError(
            f"{path}, line {lines.index(spaced[0]) + 1}: {spaced[0]!r:.60} has white space around it. "
            "Remove that, or set num_labels if it is part of the label."
        )
    labels = lines if num_labels == len(lines) else [line for line in lines if line]
    if not labels:
        raise DataError(f"{path}: the vocabulary is empty.")
    # RETURNN gives an empty line an id, so dropping one would shift the ids after it without a sign.
    if num_labels != len(labels) and labels != lines[: len(labels)]:
        raise DataError(
            f"{path}, line {lines.index('') + 1}: an empty line may or may not count as a label. Remove it, "
            f"or set num_labels: {len(labels)} to skip empty lines, {len(lines)} to count them as RETURNN does."
        )
    return LabelTable.of(labels)


def _from_dict(ids: object, path: str) -> LabelTable:
    if not isinstance(ids, dict) or not ids:
        raise DataError(f"{path}: expected a dict from label to id, found {ids!r:.60}.")
    for label, index in ids.items():
        if not isinstance(label, str) or type(index) is not int:
            raise DataError(f"{path}: expected a dict from label to id, found the entry {label!r:.60}: {index!r:.60}.")
    by_id = {ids[label]: label for label in sorted(ids)}
    try:
        return LabelTable([by_id[index] for index in range(len(by_id))], ids)
    except KeyError as error:
        raise DataError(
            f"{path}: no label has the id {error}. Ids must run from 0 without gaps. Is a label listed twice?"
        ) from None


def read_special_symbols(path: str) -> dict[str, Any]:
    symbols = parse_literal(read_text(path), path)
    if not isinstance(symbols, dict) or symbols.keys() - _SPECIAL_SYMBOLS:
        raise DataError(f"{path}: expected a dict with keys among {', '.join(_SPECIAL_SYMBOLS)}: {symbols!r:.200}")
    return symbols


def read_merges(path: str) -> tuple[str, list[tuple[str, str]]]:
    """The version and the merges, in order, of a codes file of subword-nmt."""
    if not (text := read_text(path)).strip():
        raise DataError(f"{path}: the file of BPE codes is empty.")
    version, merges = "0.1", list[tuple[str, str]]()
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        match line.split():
            case []:
                pass
            case ["#version:", stated]:
                if merges:
                    raise DataError(f"{path}, line {number}: the version must come first. Remove the text above it.")
                version = stated.removesuffix(".0")
                if version not in ("0.1", "0.2"):
                    raise DataError(f"{path}, line {number}: BPE codes have version 0.1 or 0.2, not {stated}.")
            case [left, right]:
                merges.append((left, right))
            case _ if len(line.strip(" ").split(" ")) != 2:  # else it merges a rare kind of space, which no word has
                raise DataError(
                    f"{path}, line {number}: expected two symbols with a space between, found {line!r:.60}."
                )
    return version, merges
