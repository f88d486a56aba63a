"""The ways to write settings besides Python: JSON with comments, and `key value` text."""

import ast
import json
import keyword
import os
import re
from collections.abc import Iterator
from typing import Any, Literal

from returnn_runtime.errors import ConfigError

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_PAIR = re.compile(r"(\w[\w.:-]*)\s+(?![-+*/|:]?=|:\s|,)(.+)")
_PLAIN_LIST = re.compile(r"[^\s,(\[{]+(?:,[^\s,(\[{]+)+")
_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def notation_of(path: str, text: str) -> Literal["python", "json", "pairs"]:
    """RETURNN takes only `#!` and `.py` for Python. Here a file needs neither, unless it begins like the others."""
    text = text.lstrip()
    if text.startswith("#!") or os.path.splitext(path)[1] == ".py":
        return "python"
    if text.startswith(("{", "//", "/*")):
        return "json"
    _, first = next(_lines(text), (0, ""))
    pair = _PAIR.fullmatch(first)
    return "pairs" if pair and not keyword.iskeyword(pair[1]) and not pair[1].endswith(":") else "python"


def read_json(path: str, text: str) -> dict[str, Any]:
    # Blanks in place of the comments keep the positions that an error names.
    plain = _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)
    try:
        settings = json.loads(plain)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The config {path} begins like JSON, but is not: {error}") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"The config {path} must hold a JSON object, but holds a {type(settings).__name__}.")
    return settings


def read_pairs(path: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Each line's key and value, and where it is."""
    for number, line in _lines(text):
        if not (pair := _PAIR.fullmatch(line)):
            raise ConfigError(
                f"{path}, line {number}: expected `key value`, as in the first line, but found {line!r:.100}. "
                "If the config is Python, begin it with #!rnn.py."
            )
        yield pair[1], pair[2], f"{path}, line {number}"


def guess(text: str) -> Any:
    """What a value most likely means, when no earlier one tells its type."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        if _PLAIN_LIST.fullmatch(text):
            return [guess(item) for item in text.split(",")]
        return _SWITCHES.get(text.lower(), text)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if content := line.partition("#")[0].strip():
            yield number, content
