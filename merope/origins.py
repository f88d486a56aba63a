"""What is noted as a job is made. Every job pays for it, so it is kept raw, and worked out only for those that run."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from merope.blocks import open_blocks
from merope.errors import is_machinery
from merope.objects.survey import survey

_DEEPEST_CALL = 12
_LOADER = os.path.join(os.path.dirname(__file__), "configs.py")  # no frame beyond it is the recipe's


class Line(NamedTuple):
    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True)
class Site:
    """A place in the recipe."""

    calls: tuple[Line, ...]  # the innermost first
    blocks: tuple[str, ...]

    def apart_from(self, other: Site) -> str:
        """The innermost line that tells this place from the other."""
        return str(next((line for line in self.calls if line not in other.calls), self))

    def __str__(self) -> str:
        return str(self.calls[0]) if self.calls else "an unknown place"


@dataclass(slots=True)
class Origin:
    site: Site
    hashed: bytes | None  # the encoding behind the id; None if the class's `hash` hashes nothing
    argument_prints: dict[str, int] | None  # fingerprints from before __init__, unless the hash covers all
    attribute_prints: dict[str, int]  # and from after it
    arguments: dict[str, Any]  # `_sis_kwargs`, unless the class's `hash` has changed those

    def changed_attributes(self, attributes: Mapping[str, Any]) -> set[str]:
        watched = self.attribute_prints.keys() & attributes.keys()
        return {name for name in watched if _fingerprint(attributes[name]) != self.attribute_prints[name]}

    @contextlib.contextmanager
    def excusing_changes(self, attributes: Mapping[str, Any]) -> Iterator[None]:
        """Stop watching the attributes that change in this block."""
        before = self.changed_attributes(attributes)
        yield
        for name in self.changed_attributes(attributes) - before:
            del self.attribute_prints[name]


def _fingerprint(value: Any) -> int | None:
    try:
        return survey(value, [], {})
    except Exception:  # a value that could not have been there at first
        return None


class Origins:
    """What the origins of one workspace's jobs share."""

    def __init__(self) -> None:
        self.long_parts: dict[bytes, bytes] = {}  # of their encodings, by digest
        self.reported: set[object] = set()  # keeps a warning from being repeated
        self._sites: dict[object, Site] = {}

    def present_site(self) -> Site:
        """Where the recipe now calls a job class."""
        frames: list[FrameType] = []
        key: list[object] = [blocks := open_blocks.get()]
        frame: FrameType | None = sys._getframe(3)
        while frame is not None and len(frames) < _DEEPEST_CALL:
            frames.append(frame)
            code = frame.f_code
            key += (code.co_filename, code.co_firstlineno, frame.f_lasti)  # f_lineno would be worked out each time
            frame = None if code.co_name == "<module>" or code.co_filename == _LOADER else frame.f_back
        if (site := self._sites.get(tuple(key))) is None:
            lines = (Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) for frame in frames)
            site = self._sites[tuple(key)] = Site(tuple(line for line in lines if not is_machinery(line.file)), blocks)
        return site
