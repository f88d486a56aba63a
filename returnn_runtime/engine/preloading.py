"""`preload_from_files`: parameters that come from other files than the model's checkpoint."""

import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from returnn_runtime.config import call_user
from returnn_runtime.engine.model_options import PreloadOptions
from returnn_runtime.engine.parameters import Parameters, some_of
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.torch_file import load_torch_file, parameters_in
from returnn_runtime.log import DETAIL, logger


class Preload:
    """One entry, whose place in the config is `where`. An absent file shows before the model is built."""

    def __init__(self, options: PreloadOptions, where: str, *, weights_only: bool = True) -> None:
        self._options, self._where, self._weights_only = options, where, weights_only
        if options.filename is None and options.prefix is None and options.pattern is None:
            raise ConfigError(f"{where} has no filename, so it needs a prefix or pattern: what may stay unloaded.")
        if options.filename is not None and not os.path.isfile(options.filename):
            raise ConfigError(f'{where}["filename"] is {options.filename}, but there is no such file.')

    def apply(self, parameters: Parameters) -> None:
        options, wanted = self._options, self._selected(parameters)
        if options.filename is None:
            parameters.excused.update(wanted)
            return
        source = f"{options.filename}, as {self._where} reads it,"
        state = self._renamed(self._read(options.filename))
        if state.keys().isdisjoint(wanted):
            raise DataError(
                f"{source} has none of the model's parameters. It has {some_of(state)}; the model has "
                f"{some_of(wanted)}. See to prefix, checkpoint_key and var_name_mapping."
            )
        # What goes on changing in training, such as the statistics of a batch norm, must not be set back.
        trained = parameters.restored if options.is_permanent else set()
        kept = {name for name in state.keys() & trained if not parameters.is_parameter(name)}
        given = {name: value for name, value in state.items() if name not in kept} if kept else state
        missing, extra = parameters.load(given, source)
        if options.is_permanent:
            parameters.to_freeze.update(filter(parameters.is_parameter, parameters.values.keys() - missing))
        if function := options.custom_missing_load_func:
            self._make_up(function, [name for name in missing if name not in trained], state, parameters)
        if not options.ignore_missing:
            parameters.owe(wanted, f"{source} lacks these parameters, and ignore_missing is not set")
        fate = ", frozen and not to be saved" if options.is_permanent else ""
        logger.info("Preloaded %d tensors from %s%s", len(given) - len(extra), options.filename, fate)
        logger.log(DETAIL, "Of that file, the model has no use for %s.", some_of(extra))

    def _selected(self, parameters: Parameters) -> list[str]:
        """The model's names that this entry is about."""
        pattern, prefix = self._options.pattern, self._options.prefix or ""
        names = [
            name for name in parameters.values if (fnmatchcase(name, pattern) if pattern else name.startswith(prefix))
        ]
        if not names and (pattern or prefix):
            parts = dict.fromkeys("".join(name.partition(".")[:2]) for name in parameters.values)
            raise ConfigError(
                f'{self._where}["{"pattern" if pattern else "prefix"}"] is {pattern or prefix!r}, which matches no '
                f"parameter of the model. Their names begin with {some_of(parts)}"
            )
        return names

    def _read(self, file: str) -> dict[str, Any]:
        content, key = load_torch_file(file, weights_only=self._weights_only), self._options.checkpoint_key
        if key is None:
            return content
        state = parameters_in(content) if key == "model" else content.get(key)
        if not isinstance(state, dict):
            raise DataError(
                f'{self._where}["checkpoint_key"] is {key!r}, but {file} has no dict there. It has {some_of(content)}.'
            )
        return state

    def _renamed(self, state: dict[str, Any]) -> dict[str, Any]:
        """Changes `state` in place where it can, as its attributes tell modules their version."""
        options = self._options
        if options.prefix:
            state = {f"{options.prefix}{name}": value for name, value in state.items()}
        ignored = {name: [name] if name in state else [] for name in options.ignore_params}
        ignored |= {start: [n for n in state if n.startswith(start)] for start in options.ignore_params_prefixes}
        if idle := [rule for rule, names in ignored.items() if not names]:
            logger.warning("%s is to ignore %s, but its names are %s.", self._where, some_of(idle), some_of(state))
        for name in {name for names in ignored.values() for name in names}:
            del state[name]
        for new, old in options.var_name_mapping.items():
            if old not in state:
                raise DataError(
                    f'{self._where}["var_name_mapping"] takes {new!r} from {old!r}, but {options.filename} has no such '
                    f"name, or it is ignored or taken. With the prefix before them, its names are {some_of(state)}."
                )
            state[new] = state.pop(old)
        return state

    def _make_up(
        self, function: Callable[..., Any], names: list[str], state: dict[str, Any], parameters: Parameters
    ) -> None:
        made = {}
        for name in names:
            shape = getattr(parameters.values.get(name), "shape", None)
            if (value := call_user(function, name=name, shape=shape, preload_model_state=state)) is not None:
                made[name] = value
        parameters.load(made, f'What {self._where}["custom_missing_load_func"] returns')
