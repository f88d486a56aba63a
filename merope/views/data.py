"""What the inspecting commands know, as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
from typing import Any

FORMAT_VERSION = 1


def as_json(report: object, indent: int | None = None) -> str:
    """`report` is a dataclass or a dict. JSON has no NaN and no infinity, so these become strings."""
    return json.dumps({"version": FORMAT_VERSION, **_plain(report)}, indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in (vars(value) if dataclasses.is_dataclass(value) else value).items()}
