"""Merope's own files in a work directory: JSON with a version, which appears whole or not at all."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from merope import files
from merope.errors import SetupError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


def read(path: str, newest_version: int) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
    except (FileNotFoundError, ValueError):
        return None  # files appear whole, so a damaged one dates from before a power cut
    if not (isinstance(stored, dict) and isinstance(stored.get("version"), int)):
        return None
    if stored["version"] > newest_version:
        raise SetupError(f"{path} was written by a newer Merope. Upgrade to use this work directory.")
    return stored


def read_as(kind: type[T], path: str, newest_version: int) -> T | None:
    """Keys that a later release has added are left out."""
    if (stored := read(path, newest_version)) is None:
        return None
    return kind(**{field.name: stored[field.name] for field in fields(kind) if field.name in stored})


def write(path: str, version: int, content: Mapping[str, Any]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.replace(path, _text(version, content))


def create(path: str, version: int, content: Mapping[str, Any]) -> bool:
    """Write it unless it is there. Of several callers, exactly one gets True."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return files.create(path, _text(version, content))


def _text(version: int, content: Mapping[str, Any]) -> str:
    return json.dumps({"version": version, **content}, indent=1, ensure_ascii=False) + "\n"
