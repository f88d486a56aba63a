"""Find the value that made Sisyphus's hasher fail."""

from __future__ import annotations

from serialization.converter import qualified_name
from serialization.errors import KeyPath, refusal
from sisyphus.hash import sis_hash_helper


def require_hashable(value: object, where: KeyPath) -> None:
    """Refuse the innermost part of ``value`` that cannot be hashed, by its key path."""
    try:
        sis_hash_helper(value)
    except RecursionError:
        raise refusal(where, "this contains itself or is nested too deeply to be hashed.") from None
    except Exception as error:
        if isinstance(value, dict | list | tuple):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                require_hashable(part, where.item(key))
        raise refusal(where, f"this {qualified_name(type(value))} cannot be hashed: {error}") from None
