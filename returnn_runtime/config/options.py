"""Settings to typed options: a part declares a dataclass whose fields are named like the config's keys."""

import dataclasses
import numbers
import os
import reprlib
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from returnn_runtime.errors import ConfigError

_Options = TypeVar("_Options")
_EXTRA_KEYWORD = "_accept_unknown_keywords"
_WORDS: dict[Any, str] = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    dict: "a dict",
    list: "a list",
    Callable: "a function",
}


def read_options(cls: type[_Options], values: Mapping[str, Any], where: str = "config") -> _Options:
    """Build the dataclass `cls` from `values`, checking each against its field's type.

    A field that is itself a dataclass is read from the same `values`. Unknown keys are legal only in the config itself.
    """
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    if where != "config" and (unknown := [key for key in values if key not in fields]):
        raise ConfigError(f'{where}["{unknown[0]}"] is not an option. The options are: {", ".join(fields)}.')
    found = {}
    for key, field in fields.items():
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            found[key] = read_options(field.type, values, where)
        elif values.get(key) is not None or (key in values and NoneType in get_args(field.type)):
            found[key] = _checked(values[key], field.type, f'{where}["{key}"]')
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ConfigError(f'{where}["{key}"] is not set. This task needs it.')
    return cls(**found)


def option_keys(cls: type) -> set[str]:
    """The keys that `read_options` reads for `cls`."""
    keys = set()
    for field in dataclasses.fields(cls):
        nested = isinstance(field.type, type) and dataclasses.is_dataclass(field.type)
        keys |= option_keys(field.type) if nested else {field.name}  # type: ignore[arg-type]
    return keys


def require(condition: object, key: str, expectation: str) -> None:
    if not condition:
        raise ConfigError(f'config["{key}"] must be {expectation}.')


def call_user(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Call a function of the config. The extra keyword makes sure that it will survive new ones."""
    try:
        return function(*args, **keywords, **{_EXTRA_KEYWORD: None})
    except TypeError as error:
        is_from_the_call = error.__traceback__ is not None and error.__traceback__.tb_next is None
        if _EXTRA_KEYWORD not in str(error) and not (is_from_the_call and "unexpected keyword" in str(error)):
            raise
        message = f"{error}. Add **kwargs to its parameters: later versions may pass more keywords."
        raise ConfigError(message) from error


def to_bool(value: Any) -> bool:
    if isinstance(value, str):
        value = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(value.lower())
    if value not in (True, False):
        raise ValueError("expected True or False")
    return bool(value)


def _checked(value: Any, annotation: Any, where: str) -> Any:
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kinds = [get_origin(choice) or choice for choice in choices]
    if Any in kinds:
        return value
    for kind in kinds:
        try:
            return _as(kind, value)
        except ValueError:
            continue
    expected = " or ".join(_WORDS[kind] for kind in kinds)
    raise ConfigError(f"{where} is {reprlib.repr(value)}, but must be {expected}.")


def _as(kind: Any, value: Any) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind is bool and isinstance(value, int | str):
        return to_bool(value)
    if kind is int and is_number and value % 1 == 0:
        return int(value)
    if kind is float and is_number:
        return float(value)
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind is list and isinstance(value, tuple | set | frozenset | range):
        return list(value)
    if kind is list and getattr(value, "ndim", None) == 1:
        return value.tolist()
    if kind not in (int, float) and isinstance(value, kind):
        return value
    raise ValueError
