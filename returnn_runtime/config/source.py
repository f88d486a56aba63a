"""A config: Python files whose globals are the settings, with overrides from the command line."""

import ast
import builtins
import os
import sys
import tokenize
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from returnn_runtime.config.options import to_bool
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as

_MODULE_NAME = "__returnn_config__"


@known_as("returnn.config")
class Config:
    """The settings of a run, in `typed_dict`. The accessors are for users' code; the runtime uses `read_options`."""

    def __init__(self, items: Mapping[str, Any] | None = None) -> None:
        self._module = ModuleType(_MODULE_NAME)
        self.typed_dict: dict[str, Any] = vars(self._module)
        self.files: builtins.list[str] = []
        self.used_names: builtins.set[str] = set()
        """Names that the config's own code reads, or that were asked for: these are not misspelt options."""
        self.update(items or {})

    def load(self, files: Sequence[str], overrides: Mapping[str, str] | None = None) -> None:
        """Run `files`. The `++key value` pairs in `overrides` are visible to them, and beat what they set."""
        texts = overrides or {}
        guessed = {key: _literal_or_text(text) for key, text in texts.items()}
        self.update(guessed)
        for file in files:
            self.load_file(file)
        for key, text in texts.items():
            present = self.typed_dict.get(key)
            if isinstance(present, str):
                self.set(key, text)
            elif present is None or present is guessed[key] or not isinstance(guessed[key], str):
                self.set(key, guessed[key])
            else:
                self.set(key, self._evaluate(key, text))

    def load_file(self, file: str | os.PathLike[str]) -> None:
        """Run one Python file, with `config` and `__file__` predefined."""
        path = os.fspath(file)
        try:
            with tokenize.open(path) as stream:
                tree = ast.parse(stream.read(), path)
        except OSError as error:
            raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"The config {path} is not Python in UTF-8: {error}") from None
        self.files.append(path)
        self.used_names |= names_read_in(tree)
        self.update({"config": self, "__file__": path})
        sys.modules[_MODULE_NAME] = self._module  # pickle and dataclasses look up the module of what the file defines
        exec(compile(tree, path, "exec", dont_inherit=True), self.typed_dict)

    def _evaluate(self, key: str, text: str) -> Any:
        if isinstance(self.typed_dict[key], bool) and text.lower() in ("true", "false"):
            return to_bool(text)
        try:
            return eval(text, self.typed_dict)
        except Exception as error:
            kind = type(self.typed_dict[key]).__name__
            raise ConfigError(f"++{key} {text}: expected a Python value like the config's {kind}: {error}") from None

    def update(self, items: Mapping[str, Any]) -> None:
        self.typed_dict.update(items)

    def set(self, key: str, value: Any) -> None:
        self.typed_dict[key] = value

    def has(self, key: str) -> builtins.bool:
        self.used_names.add(key)
        return key in self.typed_dict

    def typed_value(self, key: str, default: Any = None) -> Any:
        return self.typed_dict[key] if self.has(key) else default

    is_typed = has
    opt_typed_value = bool_or_other = typed_value

    def is_true(self, key: str, default: builtins.bool = False) -> builtins.bool:
        return bool(self.typed_value(key, default))

    def value(self, key: str, default: Any) -> Any:
        """The setting as text, with commas between the items of a list."""
        return default if self.typed_value(key) is None else ",".join(map(str, self.list(key)))

    def list(self, key: str, default: Any = None) -> Any:
        value = self.typed_value(key)
        if value is None:
            return [] if default is None else default
        return list(value) if isinstance(value, list | tuple) else [value]

    def int(self, key: str, default: Any) -> Any:
        return self._converted(key, default, int)

    def float(self, key: str, default: Any) -> Any:
        return self._converted(key, default, float)

    def bool(self, key: str, default: Any) -> Any:
        return self._converted(key, default, to_bool)

    def _converted(self, key: str, default: Any, convert: Any) -> Any:
        if not self.has(key):
            return default
        return None if self.typed_dict[key] is None else convert(self.typed_dict[key])


def _literal_or_text(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def names_read_in(tree: ast.AST) -> set[str]:
    """The variables that the code reads, and the strings that it may look up as keys."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                names.add(name)
            case (
                ast.Call(args=[ast.Constant(value=str(key)), *_])
                | ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Load())
            ):
                names.add(key)
    return names
