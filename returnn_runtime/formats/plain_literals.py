"""The quick way to parse a Python literal: respell it as JSON, for which Python has a parser in C.

It covers lists, dicts with string keys, strings, decimal numbers, None, True and False, with comments, trailing
commas and strings continued on the next line. Only what means the same in both languages passes as it is. The grammar
is left to the JSON parser.
"""

import codecs
import gc
import json
import re
from collections.abc import Callable
from json.encoder import encode_basestring
from typing import Any

MakeDict = Callable[[list[tuple[Any, Any]]], dict[Any, Any]]

MAX_DEPTH = 200  # as for Python's own parser

_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity", ",": ""}
_COMMENT = r"\#[^\n\r\0]*+"
_LEAD = r"[,:\ \n{]{0,32}+"  # what usually comes before a string, taken in one step with it
_ESCAPE = r"""\\[\\'"abfnrtvxuUN0-3]"""
_BEFORE_CLOSER = rf"[ \t\r\n]*+(?:{_COMMENT}[\r\n][ \t\r\n]*+)*[\]}}]"
_START = re.compile(rf"[ \t]*+(?:(?:{_COMMENT})?[\r\n])*[\[{{]")
_STEP = re.compile(
    rf"""
    (   # What needs at most other quotes. The bounds keep time linear and the matcher's stack small.
        (?: {_LEAD} (?: '[^'"\\\n\r\0]*+' | "[^'"\\\n\r\0]{{0,24}}+" )
          | (?!{_LEAD}['"]) (?: [-+.0-9eE:\[\]{{}}\ \t\r\n]++ | ,(?!{_BEFORE_CLOSER}) )
        ){{0,500}}
        (?:{_LEAD}(?=['"]))?
    )
    (   # What has to be respelled.
        "[^"\\\n\r\0]*+ (?:{_ESCAPE}[^"\\\n\r\0]*+)* "
      | '[^'\\\n\r\0]*+ (?:{_ESCAPE}[^'\\\n\r\0]*+)* '
      | (?<![\[{{\ \t\r\n]) ,(?={_BEFORE_CLOSER})
      | {_COMMENT} | None | True | False | nan | inf |
    )
    """,
    re.VERBOSE,
)
# Where `pprint` has wrapped a string. No respelled string holds a line end, so this closes one and opens the next.
_SEAM = re.compile(r'"\n[ \t]*+"')
_unescape = codecs.getdecoder("unicode_escape")  # `bytes.decode` would look the name up each time


class NotPlainError(Exception):
    """From `line` on, the text is malformed or needs more than this parser knows."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


def parse_plain(text: str, make_dict: MakeDict | None = None) -> Any:
    """The list or dict that `ast.literal_eval` gives for `text`. Raises RecursionError beyond `MAX_DEPTH`."""
    respelled = _as_json(text.replace("\r\n", "\n") if "\r" in text else text)
    try:
        value = json.loads(_SEAM.sub("", respelled), strict=False, object_pairs_hook=make_dict)
    except json.JSONDecodeError as error:
        raise NotPlainError(error.lineno + _seams_before(error.pos, respelled)) from None
    except ValueError:  # an integer with too many digits
        raise NotPlainError(1) from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)  # the entries of all lists and dicts, without a loop in Python
    if any(isinstance(entry, list | dict) for entry in level):
        raise RecursionError
    return value


def _seams_before(position: int, respelled: str) -> int:
    """How many lines were joined before what is `position` in the joined text."""
    count = 0
    for seam in _SEAM.finditer(respelled):
        if seam.start() >= position:
            break
        count, position = count + 1, position + len(seam[0])
    return count


def _as_json(text: str) -> str:
    if not _START.match(text):
        raise NotPlainError(1)
    pieces: list[str] = []
    position = 0
    try:
        for step in _STEP.finditer(text):
            same, token = step.groups()
            if (first := token[:1]) == '"' or first == "'":
                if "\\" in token:
                    token = encode_basestring(_unescape(token[1:-1].encode("latin-1", "backslashreplace"))[0])
                elif first == "'":
                    token = encode_basestring(token[1:-1])
            elif same or token:
                token = _WORDS.get(token, "")
            else:
                position = step.start()
                break
            pieces.append(same.replace("'", '"') + token)
    except UnicodeDecodeError:
        position = step.start(2)
    if position < len(text):
        raise NotPlainError(text.count("\n", 0, position) + 1)
    return "".join(pieces)
