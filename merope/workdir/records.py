"""Merope's own files in a work directory: JSON with a version, which appears whole or not at all."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from merope import files
from merope.errors import SetupError


def read(path: str, newest_version: int) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file:
            stored: dict[str, Any] = json.load(file)
    except (FileNotFoundError, ValueError):
        return None  # files appear whole, so a damaged one dates from before a power cut
    if stored["version"] > newest_version:
        raise SetupError(f"{path} was written by a newer Merope. Upgrade to use this work directory.")
    return stored


def write(path: str, version: int, content: Mapping[str, Any]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.replace(path, _text(version, content))


def create(path: str, version: int, content: Mapping[str, Any]) -> bool:
    """Write it unless it is there. Of several callers, exactly one gets True."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return files.create(path, _text(version, content))


def _text(version: int, content: Mapping[str, Any]) -> str:
    return json.dumps({"version": version, **content}, indent=1, ensure_ascii=False) + "\n"
