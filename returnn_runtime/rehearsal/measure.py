"""Finds a misspelt `learning_rate_control_error_measure`, which either runtime would replace with another score."""

from collections.abc import Collection, Mapping
from typing import Any

from returnn_runtime.errors import ConfigError

_OPTION = "learning_rate_control_error_measure"


def require_measure(settings: Mapping[str, Any], scores: Collection[str], *, suffixes: Collection[str] = ()) -> None:
    """`suffixes` are those that the runtime also tries on a name."""
    named = settings.get(_OPTION)
    if not named or settings.get("learning_rate_control") in (None, "constant"):
        return
    names = [named] if isinstance(named, str) else named
    if not any(name + suffix in scores for name in names for suffix in ("", *suffixes)):
        raise ConfigError(
            f'config["{_OPTION}"] is {named!r}, but there is no such score. Choose from: {", ".join(sorted(scores))}.'
        )
