"""A take on RETURNN itself, through the functions that its `rnn.py` calls. Its datasets are never opened.

Many of those read a whole corpus as they start, so every step runs on made-up data.
"""

import ast
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from returnn_runtime.config import Config
from returnn_runtime.config.keys import typo_warnings
from returnn_runtime.config.source import names_read_in
from returnn_runtime.errors import ConfigError
from returnn_runtime.rehearsal.made_up import SEQUENCE_COUNT, TAGS
from returnn_runtime.rehearsal.take import BATCHING, CALLBACK, Take

# These need a GPU, other ranks or a network, or could leave the made-up data without an update.
_SWITCHED_OFF = (
    "accum_grad_multiple_step",
    "grad_scaler",
    "max_seq_length",
    "min_seq_length",
    "torch_amp",
    "torch_cuda_graph",
    "torch_distributed",
    "torch_optimizer_step",
    "use_horovod",
    "wandb_opts",
)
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
    _replace_datasets(take, settings, is_training=is_training)
    if is_training:
        settings["train_step"] = _until_enough(take, _required(settings, "train_step"))
    else:
        settings["forward_step"] = _staged(take, _required(settings, "forward_step"))
    settings["load_model_post_hooks"] = [
        *(settings.get("load_model_post_hooks") or ()),
        lambda **_: take.begin(BATCHING, on_made_up_data=True),
    ]
    take.begin(BATCHING, on_made_up_data=True)
    rnn.init_data()
    take.begin(_BUILDING)
    rnn.init_engine()
    with suppress(_Enough):
        rnn.execute_main_task()
    if take.stage in (_BUILDING, BATCHING):
        raise RuntimeError("RETURNN ended without a step.")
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
    if dropped := [key for key in _SWITCHED_OFF if settings.pop(key, None) is not None]:
        take.notes.append(f"These options were left out: {', '.join(dropped)}.")
    settings.update(
        torch_dataloader_opts={"num_workers": 0}, max_seqs=SEQUENCE_COUNT, stop_on_nonfinite_train_score=False
    )


def _replace_datasets(take: Take, settings: dict[str, Any], *, is_training: bool) -> None:
    specs = {name: settings.pop(name, None) for name in ("train", "dev", "eval", "forward_data")}
    specs |= settings.pop("eval_datasets", None) or {}
    for name, spec in specs.items():
        if isinstance(spec, dict) and not import_module("returnn.datasets.basic").get_dataset_class(spec["class"]):
            raise ConfigError(f"dataset {name!r}: this RETURNN has no class {spec['class']!r}.")
    wanted = "train" if is_training else specs["forward_data"] or "eval"
    if isinstance(wanted, str):
        _required(specs, wanted)
    templates = import_module("returnn.tensor").TensorDict()
    templates.update(_required(settings, "extern_data"), auto_convert=True)
    sequences = take.make_up(templates.data)
    names = ["train", "dev"] if is_training else ["eval"]
    if is_training and not any(spec for name, spec in specs.items() if name not in ("train", "forward_data")):
        names.remove("dev")
    settings.update({name: {"class": _dataset_class(), "data": sequences} for name in names})
    take.notes.append("RETURNN's datasets were not opened, so data was made up from extern_data.")


def _dataset_class() -> type:
    static_dataset: Any = import_module("returnn.datasets.generating").StaticDataset

    class MadeUpDataset(static_dataset):  # type: ignore[misc]
        def __init__(self, data: list[dict[str, Any]], **options: Any) -> None:
            # Its constructor refuses a key without an axis, which all else can handle.
            super().__init__([{key: np.atleast_1d(value) for key, value in data[0].items()}] * len(data), **options)
            self.data = data

        def get_tag(self, seq_idx: int) -> str:
            return TAGS[seq_idx]

    return MadeUpDataset


def _until_enough(take: Take, train_step: Callable[..., None]) -> Callable[..., None]:
    epochs: set[int] = set()

    def step(**keywords: Any) -> None:
        context = import_module("returnn.frontend").get_run_ctx()
        if context.train_flag:
            epochs.add(getattr(context, "epoch", len(epochs)))  # an older RETURNN does not tell, and gets one step
        if len(epochs) > 1:
            raise _Enough
        take.begin("the training step" if context.train_flag else "the evaluation", on_made_up_data=True)
        train_step(**keywords)

    return step


def _staged(take: Take, forward_step: Callable[..., None]) -> Callable[..., None]:
    def step(**keywords: Any) -> None:
        take.begin("the forward step", on_made_up_data=True)
        forward_step(**keywords)
        take.begin(CALLBACK, on_made_up_data=True)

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
