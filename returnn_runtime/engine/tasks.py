"""From a config's `task` to the function that does it."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from returnn_runtime.cache_manager import configured_file_cache
from returnn_runtime.config import Config, as_global_config, call_user, read_options, require
from returnn_runtime.config.keys import INERT, refuse_unsupported, typo_warnings
from returnn_runtime.config.options import option_keys
from returnn_runtime.config.process import ProcessOptions
from returnn_runtime.engine.forward import forward
from returnn_runtime.engine.forward_options import ForwardOptions
from returnn_runtime.engine.model_options import ModelOptions, StorageOptions
from returnn_runtime.engine.options import Function, TrainOptions
from returnn_runtime.engine.train import train
from returnn_runtime.engine.upkeep import cleanup_old_models, initialize_model
from returnn_runtime.log import logger
from returnn_runtime.mini import translation
from returnn_runtime.mini.translation import is_for_mini_returnn
from returnn_runtime.monitoring.monitor import ProcessWatchOptions
from returnn_runtime.supervisor import Link

_TASKS = ("train", "forward", "initialize_model", "cleanup_old_models", "nop")
_READ_ELSEWHERE = {"backend", "cache_size", "decouple_constraints", "file_cache_opts", "target"}


@dataclass(frozen=True, kw_only=True)
class _TaskOptions:
    process: ProcessOptions
    watching: ProcessWatchOptions
    startup_callback: Function | None = None


def config_warnings(config: Config) -> list[str]:
    """One message for each key that looks like a misspelt option."""
    known = _READ_ELSEWHERE.union(*map(option_keys, (_TaskOptions, TrainOptions, ForwardOptions)))
    return typo_warnings(config, known | translation.KEYS if is_for_mini_returnn(config.typed_dict) else known)


def run_task(config: Config, link: Link | None = None) -> None:
    """Do what `config` says, in this process. A training reports its progress to `link`."""
    watch = read_options(ProcessWatchOptions, config.typed_dict)
    with as_global_config(config), watch.watching(), begun_task(config) as (task, values):
        match task.split(":", 1):
            case ["train"]:
                train(values, link or Link())
            case ["forward"]:
                forward(read_options(ForwardOptions, values))
            case ["initialize_model"]:
                initialize_model(read_options(ModelOptions, values))
            case ["cleanup_old_models"]:
                cleanup_old_models(read_options(StorageOptions, values))
            case ["config", name]:
                config.typed_dict[name]()


@contextmanager
def begun_task(config: Config) -> Iterator[tuple[str, MutableMapping[str, Any]]]:
    """Do what comes before every task, and give its name and settings. `config` must be the global one."""
    options = read_options(_TaskOptions, config.typed_dict)
    if options.startup_callback:
        call_user(options.startup_callback, config=config)
    with ExitStack() as resources:
        is_mini = is_for_mini_returnn(config.typed_dict)
        values = translation.translate(config, resources) if is_mini else config.typed_dict
        refuse_unsupported(values)
        configured_file_cache()  # so that its options are checked now
        if inert := sorted(key for key in INERT if values.get(key)):
            logger.info("These options do nothing in this runtime, and cannot change results: %s", ", ".join(inert))
        yield _checked(options.process.task, values), values


def _checked(task: str, values: Mapping[str, Any]) -> str:
    if task.startswith("config:"):
        name = task.removeprefix("config:")
        require(callable(values.get(name)), name, "a function, as the task names it")
    else:
        require(task in _TASKS, "task", f"{', '.join(_TASKS)} or config:FUNCTION, but is {task!r}")
    return task
