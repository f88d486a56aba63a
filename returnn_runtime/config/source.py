"""A config: the settings of some files, most often Python's globals, with overrides from the command line."""

import ast
import builtins
import os
import sys
import tokenize
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from returnn_runtime.config.notations import guess, notation_of, read_json, read_pairs
from returnn_runtime.config.options import to_bool
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as

_MODULE_NAME = "__returnn_config__"
TEXTS = "_settings_as_written"  # among the settings, so that it reaches data workers with them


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
        """Read `files`. The `++key value` pairs in `overrides` are visible to them, and beat what they set."""
        for stage in (files, ()):
            for key, text in (overrides or {}).items():
                self._set_from_text(key, text, f"++{key}")
            for file in stage:
                self.load_file(file)

    def load_file(self, file: str | os.PathLike[str], *, included_by: Sequence[str] = ()) -> None:
        """Read one file: Python, in which `config` and `__file__` are predefined, JSON, or `key value` lines."""
        path = os.fspath(file)
        if os.path.realpath(path) in map(os.path.realpath, included_by):
            raise ConfigError(f"The config {path} includes itself: {' > '.join([*included_by, path])}.")
        try:
            with tokenize.open(path) as stream:
                text = stream.read()
        except OSError as error:
            raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"The config {path} is not text in UTF-8: {error}") from None
        self.files.append(path)
        match notation_of(path, text):
            case "python":
                self._run(path, text)
            case "json":
                self.update(read_json(path, text))
            case "pairs":
                for key, value, where in read_pairs(path, text):
                    self._set_from_text(key, value, where, [*included_by, path])

    def _run(self, path: str, source: str) -> None:
        try:
            tree = ast.parse(source, path)
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"The config {path} is not Python in UTF-8: {error}") from None
        self.used_names |= names_read_in(tree)
        self.update({"config": self, "__file__": path})
        sys.modules[_MODULE_NAME] = self._module  # pickle and dataclasses look up the module of what the file defines
        exec(compile(tree, path, "exec", dont_inherit=True), self.typed_dict)

    def _set_from_text(self, key: str, text: str, where: str, included_by: Sequence[str] = ()) -> None:
        """The present value decides what `text` means. Without one it is guessed, and the text is kept as well."""
        if key == "include" and key not in self.typed_dict:
            for file in text.split(","):
                self.load_file(file.strip(), included_by=included_by)
        elif key not in self.typed_dict or self._text(key) is not None:
            self.set(key, guess(text))
            self.typed_dict.setdefault(TEXTS, {})[key] = text
        else:
            self.set(key, text if isinstance(self.typed_dict[key], str) else self._evaluate(key, text, where))

    def _evaluate(self, key: str, text: str, where: str) -> Any:
        present, guessed = self.typed_dict[key], guess(text)
        if not isinstance(guessed, str | list) or (present is None and text.isidentifier()):
            return guessed
        try:
            # After None a name is more likely a part of a path than a variable of the config.
            return eval(text, {} if present is None else self.typed_dict)
        except Exception as error:
            if present is None or isinstance(error, SyntaxError) or (isinstance(guessed, list) and text[0] != "["):
                return guessed
            raise ConfigError(
                f"{where}: expected a Python value like the config's {type(present).__name__}, not {text}: {error}"
            ) from None

    def _text(self, key: str) -> str | None:
        """What the setting was guessed from, unless it has been set since."""
        if (text := self.typed_dict.get(TEXTS, {}).get(key)) is None:
            return None
        present, guessed = self.typed_dict.get(key), guess(text)
        return str(text) if type(present) is type(guessed) and repr(present) == repr(guessed) else None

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
        is_unset = self.typed_value(key) is None and self._text(key) is None
        return default if is_unset else ",".join(map(str, self.list(key)))

    def list(self, key: str, default: Any = None) -> Any:
        value = self.typed_value(key)
        if (text := self._text(key)) is not None:
            return text.split(",")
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
        value, text = self.typed_dict[key], self._text(key)
        try:
            return None if value is None else convert(value if text is None or isinstance(value, bool) else text)
        except (TypeError, ValueError) as error:
            raise ConfigError(f'config["{key}"] is {value!r:.100}: {error}.') from None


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
