"""The settings of one run: what is hashed of them, and how they become a ``returnn.config``."""

from __future__ import annotations

import copy
import inspect
import os
from typing import Any

from jobs.lib.mini_job import MiniJob
from jobs.returnn import staged
from returnn_runtime.formats.atomic import atomic_path
from serialization import CodeWrapper, snippets
from serialization.converter import EXACT, Mode, Style, Unknown
from serialization.errors import KeyPath, refusal
from serialization.portable.forms import Hashed, Searchable
from serialization.portable.stand_ins import Closure, is_closure
from serialization.portable.storing import frozen
from serialization.script import EPILOG, Script, self_contained, settings_of
from sisyphus.delayed_ops import DelayedBase
from sisyphus.hash import sis_hash_helper

__all__ = ["CodeWrapper", "ReturnnConfig", "ReturnnConfigV2", "WriteReturnnConfigJob", "unparse_python"]

_CONFIG = KeyPath("config")
_PROLOG, _EPILOG = KeyPath("python_prolog"), EPILOG
_DRY = Mode(dry=True)
_DATASETS = ("train", "dev", "eval", "eval_datasets", "forward_data")


class ReturnnConfig(Searchable):
    """The settings of a training or forward run.

    ``config`` is hashed and ``post_config`` is not; both stay open to edits. ``python_prolog`` and ``python_epilog``
    are code to put before and after the settings. Each is hashed as given here, unless its ``*_hash`` argument stands
    in for it. ``black_formatting`` is accepted and has no effect: the file always has the same layout.
    """

    def __init__(
        self,
        config: dict[str, Any],
        post_config: dict[str, Any] | None = None,
        staged_network_dict: dict[int, Any] | None = None,
        *,
        python_prolog: Any = None,
        python_prolog_hash: Any = None,
        python_epilog: Any = "",
        python_epilog_hash: Any = None,
        hash_full_python_code: bool = False,
        sort_config: bool = True,
        pprint_kwargs: dict[str, Any] | None = None,
        black_formatting: bool = True,
    ) -> None:
        if python_prolog_hash is None:
            python_prolog_hash = _full_text(python_prolog, _PROLOG) if hash_full_python_code else python_prolog
        if python_epilog_hash is None:
            python_epilog_hash = _full_text(python_epilog, _EPILOG) if hash_full_python_code else python_epilog
        self.config = config
        self.post_config = {} if post_config is None else post_config
        self.staged_network_dict = staged_network_dict
        self.python_prolog, self.python_prolog_hash = python_prolog, python_prolog_hash
        self.python_epilog, self.python_epilog_hash = python_epilog, python_epilog_hash
        self.hash_full_python_code = hash_full_python_code
        self.sort_config = sort_config
        self.pprint_kwargs = {"sort_dicts": sort_config} | (pprint_kwargs or {})
        self.black_formatting = black_formatting

    def get(self, key: str, default: Any = None) -> Any:
        return self.post_config.get(key, self.config.get(key, default))

    def update(self, other: ReturnnConfig) -> None:
        """Take over the other's settings and options, and append its prolog and epilog to these."""
        for name in ("config", "post_config", "pprint_kwargs"):
            getattr(self, name).update(getattr(other, name))
        for name in ("python_prolog", "python_prolog_hash", "python_epilog", "python_epilog_hash"):
            setattr(self, name, _joined(getattr(self, name), getattr(other, name)))
        if other.staged_network_dict is not None:
            self.staged_network_dict = other.staged_network_dict
        self.sort_config, self.black_formatting = other.sort_config, other.black_formatting
        self.check_consistency()

    def check_consistency(self) -> None:
        settings_of(self.config, self.post_config)
        if self.config.get("log_verbosity") is not None:
            raise refusal(_CONFIG.item("log_verbosity"), "this must not be hashed. Pass it to the job.")
        if self.staged_network_dict and "network" in self.config:
            raise refusal(_CONFIG.item("network"), "staged_network_dict defines the network too. Keep only one.")

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all. Delayed values must be available by now."""
        folder = os.path.dirname(path)
        texts = {os.path.join(folder, name): text for name, text in staged.files(self.staged_network_dict).items()}
        for file, text in (texts | {os.fspath(path): self._serialize()}).items():
            with atomic_path(file) as partial:
                partial.write_text(text, encoding="utf-8")

    def _serialize(self, unknown: Unknown | None = None) -> str:
        self.check_consistency()
        return f"#!rnn.py\n\n{self_contained(self._script, Mode(unknown=unknown)).text()}"

    def _script(self, mode: Mode) -> Script:
        settings = settings_of(self.config, self.post_config)
        if self.sort_config:
            settings.sort(key=lambda setting: setting.name)
        style = Style.SORT_DICTS if self.pprint_kwargs.get("sort_dicts", self.sort_config) else EXACT
        styles = dict.fromkeys(_DATASETS, style | Style.CACHE_FILES)
        script = Script(mode=mode)
        script.add_code(staged.LOADER if self.staged_network_dict else None, staged.WHERE)
        script.add_code(self.python_prolog, _PROLOG)
        settings = [setting._replace(style=styles.get(setting.name, style)) for setting in settings]
        script.add_settings(settings, self.python_epilog)
        return script

    def _sis_hash(self) -> bytes:
        # Every job hashes its arguments at the recipe's line, which makes this the place to refuse a value.
        self._script(_DRY).verify()
        staged.files(self.staged_network_dict, _DRY)
        parts = [
            ("returnn_config", self.config, _CONFIG),
            ("python_prolog_hash", self.python_prolog_hash, _PROLOG),
            ("python_epilog_hash", self.python_epilog_hash, _EPILOG),
        ]
        if self.staged_network_dict:
            parts.append(("returnn_networks", self.staged_network_dict, staged.WHERE))
        for name, value in vars(self).items():
            frozen(value, KeyPath(name))
        return sis_hash_helper(
            {name: Hashed(value, where, with_names=where in (_PROLOG, _EPILOG)) for name, value, where in parts}
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {', '.join(sorted(map(str, self.config))) or 'no settings'}>"


ReturnnConfigV2 = ReturnnConfig


class WriteReturnnConfigJob(MiniJob):
    """Writes a config to ``out_returnn_config_file``."""

    def __init__(self, returnn_config: ReturnnConfig) -> None:
        self.returnn_config = editable_copy(returnn_config)
        self.returnn_config._script(_DRY).require_defined_names()
        self.out_returnn_config_file = self.output_path("returnn.config")

    def run(self) -> None:
        self.returnn_config.write(self.out_returnn_config_file.get_path())


def editable_copy(config: Any) -> ReturnnConfig:
    """A copy, for a job, with dicts of its own. i6_core's two config classes become ours, which hash alike."""
    if not all(hasattr(config, name) for name in ("config", "post_config", "python_prolog_hash", "write")):
        raise TypeError(f"returnn_config must be a ReturnnConfig, not a {type(config).__name__}.")
    result: ReturnnConfig = copy.copy(config)
    if type(config).__module__.endswith("i6_core.returnn.config"):
        result = ReturnnConfig({})
        vars(result).update({name: getattr(config, name) for name in vars(result)})
    result.config, result.post_config = dict(config.config), dict(config.post_config or {})
    result.check_consistency()
    return result


def _joined(first: Any, second: Any) -> Any:
    if first is None or first == "":
        return second
    if second is None or second == "":
        return first
    return f"{first}\n{second}" if isinstance(first, str) and isinstance(second, str) else [first, second]


def _full_text(code: Any, where: KeyPath, *, resolve: bool = False) -> str:
    """What ``hash_full_python_code`` hashes. It must stay i6_core's text, however the file comes to be laid out."""
    if code is None or isinstance(code, str):
        return code or ""
    if isinstance(code, list | tuple | dict):
        parts = code.items() if isinstance(code, dict) else enumerate(code)
        return "\n".join(_full_text(part, where.item(key), resolve=resolve) for key, part in parts)
    if resolve and isinstance(code, DelayedBase):
        return _full_text(code.get(), where, resolve=resolve)
    if isinstance(code, Closure) or (is_closure(code) and not resolve):
        raise refusal(where, "a closure is hashed with what it captures only without hash_full_python_code.")
    if inspect.isfunction(code) or inspect.isclass(code):
        return snippets.source_of(code, where)
    kind = "a delayed value has no text yet" if isinstance(code, DelayedBase) else "this is not code"
    raise refusal(where, f"hash_full_python_code takes strings, functions and classes, and {kind}.")


def unparse_python(code: Any, *, allow_delayed_objects: bool = False, name: str | None = None) -> str:
    """A prolog or epilog as plain text, with each function's source as it stands in its file."""
    return _full_text(code, KeyPath(name or "code"), resolve=allow_delayed_objects)
