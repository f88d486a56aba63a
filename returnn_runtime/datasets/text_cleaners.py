"""What `targets_post_process` and `orth_post_process` may name."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import partial, reduce
from importlib import import_module
from typing import Any

from returnn_runtime.errors import ConfigError

Cleaner = Callable[[str], str]

_WORD = re.compile(r"\S+")


def lowercase(text: str) -> str:
    return text.lower()


def lowercase_keep_special(text: str) -> str:
    """Words that begin with [...] or <...> stay as they are."""

    def lowered(match: re.Match[str]) -> str:
        word = match[0]
        return word if (word[0] == "[" and "]" in word) or (word[0] == "<" and ">" in word) else word.lower()

    return _WORD.sub(lowered, text)


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def basic_cleaners(text: str) -> str:
    return collapse_whitespace(text.lower())


def convert_to_ascii(text: str) -> str:
    try:
        return str(import_module("unidecode").unidecode(text))
    except ModuleNotFoundError:
        raise ConfigError("convert_to_ascii and transliteration_cleaners need the package unidecode.") from None


def transliteration_cleaners(text: str) -> str:
    return basic_cleaners(convert_to_ascii(text))


def get_replace(old: str, new: str) -> Cleaner:
    return lambda text: text.replace(old, new)


def get_remove_chars(chars: Iterable[str]) -> Cleaner:
    """Each becomes a space."""
    return get_post_processor_function([*(get_replace(char, " ") for char in chars), collapse_whitespace])


_PLAIN = (lowercase, lowercase_keep_special, collapse_whitespace, basic_cleaners)
_CLEANERS = {cleaner.__name__: cleaner for cleaner in (*_PLAIN, convert_to_ascii, transliteration_cleaners)}
_MAKERS: dict[str, Callable[..., Cleaner]] = {"get_replace": get_replace, "get_remove_chars": get_remove_chars}


def get_post_processor_function(opts: Any) -> Cleaner:
    """From a function, from text such as `"lowercase, get_replace('-', ' ')"`, or from a list of these."""
    if not opts:
        return str
    if isinstance(opts, list | tuple):
        return partial(reduce, lambda text, step: step(text), list(map(get_post_processor_function, opts)))
    cleaner: Cleaner = _parse(opts) if isinstance(opts, str) else opts
    if not callable(cleaner) or not isinstance(cleaner("test"), str):
        raise ConfigError(f"A post-processor must be a function from text to text, but {opts!r:.100} is not.")
    return cleaner


def _parse(text: str) -> Cleaner:
    def cleaner(node: ast.expr) -> Cleaner:
        match node:
            case ast.Name(id=name):
                return _CLEANERS[name]
            case ast.Call(func=ast.Name(id=name)):
                keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
                return _MAKERS[name](*map(ast.literal_eval, node.args), **keywords)
            case ast.Tuple() | ast.List():
                return get_post_processor_function(list(map(cleaner, node.elts)))
        raise ValueError

    try:
        return cleaner(ast.parse(text.strip(), mode="eval").body)
    except ConfigError:
        raise
    except (KeyError, SyntaxError, TypeError, ValueError):
        raise ConfigError(
            f"The post-processor {text!r} is not supported. Give a function, or use {', '.join(_CLEANERS)}, "
            "get_replace(old, new) or get_remove_chars(chars)."
        ) from None
