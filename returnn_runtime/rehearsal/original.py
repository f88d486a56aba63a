"""A take on RETURNN itself, through the functions that its `rnn.py` calls."""

import ast
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from returnn_runtime.config import Config
from returnn_runtime.config.keys import typo_warnings
from returnn_runtime.config.source import names_read_in
from returnn_runtime.errors import ConfigError
from returnn_runtime.rehearsal.made_up import SEQUENCE_COUNT
from returnn_runtime.rehearsal.measure import require_measure
from returnn_runtime.rehearsal.original_data import Excerpts, check_options
from returnn_runtime.rehearsal.take import BATCHING, CALLBACK, Take

# These need a GPU, other ranks or a network, or could leave one batch without an update.
_SWITCHED_OFF = (
    "accum_grad_multiple_step",
    "grad_scaler",
    "torch_amp",
    "torch_cuda_graph",
    "torch_distributed",
    "torch_optimizer_step",
    "use_horovod",
    "wandb_opts",
)
_LENGTH_LIMITS = ("min_seq_length", "max_seq_length")
_BUILDING = "building the model"
_LOOKUP = re.compile(r"""config(?:\(\))?\.(?:\w+\.)?\w+\(\s*["'](\w+)["']""")
_QUOTED = re.compile(r"""["'](\w+)["']""")


class _Enough(BaseException):
    """Ends a training after its first epoch, with num_epochs left as the config's code expects it."""


def perform(take: Take) -> None:
    rnn = import_module("returnn.__main__")
    _switch_off_file_cache()
    rnn.init_config(config_filename=take.config_file)
    settings = rnn.config.typed_dict
    as_written = dict(settings)
    try:
        task = settings.get("task", "train")
        if settings.get("backend") != "torch":
            take.note_load_only(f"the backend {settings.get('backend') or 'tensorflow'!r}")
        elif task not in ("train", "forward"):
            take.note_load_only(f"the task {task!r}")
        else:
            _run(take, rnn, settings, is_training=task == "train")
    finally:
        take.defined_names = {*as_written, *settings}
        take.typos = _typos(take, as_written, Path(str(rnn.__file__)).parent)


def _run(take: Take, rnn: Any, settings: dict[str, Any], *, is_training: bool) -> None:
    take.begin("reading the options")
    _require_picklable(rnn.config)
    _scale_down(take, settings)
    rnn.init_log()
    rnn.init_backend_engine()
    if startup_callback := settings.get("startup_callback"):
        startup_callback(config=rnn.config)
    _replace_datasets(take, rnn.config, is_training=is_training)
    step_key, staged = ("train_step", _until_enough) if is_training else ("forward_step", _staged)
    # Only now, as the config may prepare the environment for torch.
    from returnn_runtime.rehearsal.labels import with_labels_checked

    settings[step_key] = staged(take, with_labels_checked(_required(settings, step_key)))
    take.begin(BATCHING, on_made_up_data=bool(take.made_up_because))
    rnn.init_data()
    take.begin(_BUILDING)
    rnn.init_engine()
    with suppress(_Enough):
        rnn.execute_main_task()
    if take.stage in (_BUILDING, BATCHING):
        raise RuntimeError("RETURNN ended without a step.")
    if is_training:
        take.begin("looking at the scores")
        epochs = rnn.engine.learning_rate_control.epoch_data.values()
        require_measure(settings, {key for epoch in epochs for key in epoch.error}, suffixes=["_output"])
    take.require_outputs()


def _require_picklable(config: Any) -> None:
    """RETURNN sends the whole config to its loader process, which a rehearsal does without."""
    if (config.typed_dict.get("torch_dataloader_opts") or {}).get("num_workers", 1):
        try:
            pickle.loads(pickle.dumps(config))
        except Exception as error:
            advice = " It cannot send arrays under this NumPy: use lists." if "fromstring" in str(error) else ""
            raise ConfigError(f"RETURNN cannot hand this config to its loader process: {error!r}.{advice}") from None


def _scale_down(take: Take, settings: dict[str, Any]) -> None:
    take.confine(settings)
    take.drop_absent_checkpoints(settings)
    _leave_out(take, settings, _SWITCHED_OFF)
    settings.update(
        torch_dataloader_opts={"num_workers": 0}, max_seqs=SEQUENCE_COUNT, stop_on_nonfinite_train_score=False
    )


def _leave_out(take: Take, settings: dict[str, Any], keys: Iterable[str]) -> None:
    if dropped := [key for key in keys if settings.pop(key, None) is not None]:
        take.notes.append(f"These options were left out: {', '.join(dropped)}.")


def _replace_datasets(take: Take, config: Any, *, is_training: bool) -> None:
    settings = config.typed_dict
    keys = ("train", "dev", "eval", "forward_data")
    specs = {key: settings[key] for key in keys if settings.get(key)}
    evaluations = {name: specs[name] for name in ("dev", "eval") if name in specs}
    evaluations |= settings.get("eval_datasets") or {}
    for name, spec in (*specs.items(), *evaluations.items()):
        check_options(name, spec)
    _required(settings, "extern_data")
    excerpts = Excerpts(take, config, for_inference=not is_training)
    if is_training:
        stand_ins = {"train": excerpts.of("train", _required(specs, "train"))}
        stand_ins["eval_datasets"] = {name: excerpts.of(name, spec) for name, spec in evaluations.items()}
    else:
        wanted = specs.get("forward_data", "eval")
        name = wanted if isinstance(wanted, str) else "forward_data"
        stand_ins = {"eval": excerpts.of(name, _required(specs, name))}
    for key in (*keys, "eval_datasets"):
        settings.pop(key, None)
    settings.update(stand_ins)
    take.note_made_up_data()
    if take.made_up_because:
        _leave_out(take, settings, _LENGTH_LIMITS)


def _until_enough(take: Take, train_step: Callable[..., None]) -> Callable[..., None]:
    epochs: set[int] = set()

    def step(**keywords: Any) -> None:
        __tracebackhide__ = True
        context = import_module("returnn.frontend").get_run_ctx()
        take.stage = "the training step" if context.train_flag else "the evaluation"
        if context.train_flag:
            epochs.add(getattr(context, "epoch", len(epochs)))  # an older RETURNN does not tell, and gets one step
        if len(epochs) > 1:
            raise _Enough
        train_step(**keywords)

    return step


def _staged(take: Take, forward_step: Callable[..., None]) -> Callable[..., None]:
    def step(**keywords: Any) -> None:
        __tracebackhide__ = True
        take.stage = "the forward step"
        forward_step(**keywords)
        take.stage = CALLBACK

    return step


def _required(settings: dict[str, Any], key: str) -> Any:
    if not settings.get(key):
        raise ConfigError(f'config["{key}"] is not set. This task needs it.')
    return settings[key]


def _switch_off_file_cache() -> None:
    """A config may call these as it is loaded, and each would copy the whole file."""
    vars(import_module("returnn.util.basic"))["cf"] = lambda filename: filename
    with suppress(ImportError):  # an older RETURNN has none
        cache = import_module("returnn.util.file_cache").FileCache
        cache.get_file, cache.release_files = lambda self, filename: filename, lambda self, filenames: None


def _typos(take: Take, settings: dict[str, Any], package: Path) -> list[str]:
    """This RETURNN's source says which options there are."""
    source = "\n".join(file.read_text(errors="replace") for file in package.rglob("*.py"))
    config = Config(settings)
    config.used_names = names_read_in(ast.parse(Path(take.config_file).read_bytes())) | set(_QUOTED.findall(source))
    known = set(_LOOKUP.findall(source))
    if typo_warnings(config, known):
        config.used_names.update(key for code in _loaded_sources() for key in _LOOKUP.findall(code))
    return typo_warnings(config, known)


def _loaded_sources() -> Iterator[str]:
    for module in list(sys.modules.values()):
        with suppress(OSError, KeyError, TypeError):
            if (file := vars(module)["__file__"] or "").endswith(".py"):
                yield Path(file).read_text(errors="replace")
