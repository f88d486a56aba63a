"""A `collected_outputs` that keeps only some layers' outputs, so that the others can be freed."""

from collections.abc import Sequence
from fnmatch import fnmatch
from typing import Any

from returnn_runtime.upstream import known_as


@known_as("returnn.util.collect_outputs_dict")
class CollectOutputsDict(dict[str, Any]):
    """Ignores keys that match none of the shell patterns."""

    allowed_key_patterns: Sequence[str] | None = None

    def __init__(self, *args: Any, allowed_key_patterns: Sequence[str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.allowed_key_patterns = allowed_key_patterns

    def is_key_allowed(self, key: str) -> bool:
        return self.allowed_key_patterns is None or any(fnmatch(key, pattern) for pattern in self.allowed_key_patterns)

    def __setitem__(self, key: str, value: Any) -> None:
        if self.is_key_allowed(key):
            super().__setitem__(key, value)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return super().setdefault(key, default) if self.is_key_allowed(key) else None

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value


def is_key_allowed_in_collect_outputs_dict(collect_outputs: object, key: str) -> bool:
    return not isinstance(collect_outputs, CollectOutputsDict) or collect_outputs.is_key_allowed(key)
