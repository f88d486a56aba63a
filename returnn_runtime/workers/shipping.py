"""Code and settings on their way to a worker. What the config defines goes by value, with only what it uses."""

import io
import marshal
import pickle
import pkgutil
import sys
from collections import UserDict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from returnn_runtime.config import Config, get_global_config
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import true_name

_Memoized: Any = type(lru_cache(print))


def ship(value: Any) -> bytes:
    with ExitStack() as registrations, io.BytesIO() as file:
        _Pickler(file, registrations).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, registrations: ExitStack) -> None:
        super().__init__(file)
        self._registrations = registrations
        self._seen_modules = cloudpickle.list_registry_pickle_by_value()

    def reducer_override(self, value: Any) -> Any:
        # A function that names `config` would otherwise take the model with it, and so torch.
        if isinstance(value, Config) and value is get_global_config(raise_exception=False):
            return get_global_config, ()
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _Memoized) and not _can_be_imported(value.__module__):  # it would go by its name
            return _memoized, (value.__wrapped__, value.cache_parameters())
        if (
            isinstance(value, FunctionType)
            and _calls_globals(value.__code__)
            and not _can_be_imported(value.__module__)
        ):
            raise pickle.PicklingError(f"{value.__name__} uses globals(), where get_global_config() would do")
        if isinstance(value, type | FunctionType) and (name := true_name(value)):
            return pkgutil.resolve_name, (name,)
        if isinstance(value, type | FunctionType) and value.__module__ not in self._seen_modules:
            self._seen_modules.add(name := value.__module__)
            if (module := sys.modules.get(name)) and not _can_be_imported(name):
                cloudpickle.register_pickle_by_value(module)
                self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(value)


def _can_be_imported(module: str | None) -> bool:
    """False for a config, a script, and any other file that was loaded by its path."""
    package = (module or "__main__").partition(".")[0]
    return package != "__main__" and any(finder.find_spec(package, None) for finder in sys.meta_path)


def _memoized(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _calls_globals(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return "globals" in code.co_names or any(map(_calls_globals, inner))


@dataclass(frozen=True)
class _Sealed:
    """A setting that is not unpickled until somebody asks for it."""

    pickled: bytes | None
    obstacle: str = ""


class _Settings(UserDict[str, Any]):
    def __getitem__(self, key: str) -> Any:
        if isinstance(value := self.data[key], _Sealed):
            if value.pickled is None:
                raise ConfigError(
                    f'config["{key}"] cannot reach a data worker: {value.obstacle}. Set data_workers = 0.'
                )
            value = self.data[key] = pickle.loads(value.pickled)
        return value


def seal(config: Config) -> dict[str, _Sealed]:
    settings = getattr(config.typed_dict, "data", config.typed_dict)
    return {key: _sealed(value) for key, value in settings.items() if key == "__file__" or not key.startswith("__")}


def config_from(sealed: dict[str, _Sealed]) -> Config:
    config = Config()
    config.typed_dict = _Settings(sealed)  # type: ignore[assignment]
    return config


def _sealed(value: Any) -> _Sealed:
    try:
        return value if isinstance(value, _Sealed) else _Sealed(ship(value))
    except Exception as error:
        return _Sealed(None, str(error))
