"""Checks of a job's arguments, so that a mistake shows at the recipe's line."""

from numbers import Integral


def require_count(argument: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{argument} must be a whole number above 0, not {value!r}.")
