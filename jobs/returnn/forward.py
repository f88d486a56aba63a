"""The jobs that run a model over a dataset."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from jobs.returnn import launch
from jobs.returnn.checkpoint import PtCheckpoint, checkpoint_file
from jobs.returnn.config import ReturnnConfig, editable_copy
from jobs.returnn.config_file import write_config
from jobs.returnn.launch import Command, Location
from jobs.returnn.preflight import rehearse
from jobs.returnn.process import ReturnnError, run_runtime
from jobs.returnn.review import review_for_run
from serialization.errors import KeyPath, refusal
from sisyphus import Job, Task, gs, tk

__all__ = ["ReturnnForwardJob", "ReturnnForwardJobV2"]

_CONFIG_FILE = "returnn.config"
_CRASH_DIR = "crash_dir"
_DEFAULT_HDF = "output.hdf"


class _ForwardJob(Job):
    """Runs a config in a temporary folder, and takes the files that it must write there as outputs."""

    def __init__(
        self,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        returnn_python_exe: Location | None,
        returnn_root: Location | None,
        log_verbosity: int,
        device: str | None,
        rqmt: dict[str, Any],
    ) -> None:
        self.model_checkpoint = model_checkpoint
        self.returnn_config = editable_copy(returnn_config)
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.log_verbosity = log_verbosity
        self.device = launch.choose_device(device, self.returnn_config.post_config.get("device"))
        review_for_run(self._completed_config())
        self.out_returnn_config_file = self.output_path(_CONFIG_FILE)
        self.rqmt: dict[str, Any] = {"gpu": int(self.device == "gpu"), **rqmt}

    @classmethod
    def create_returnn_config(cls, *args: Any, **kwargs: Any) -> ReturnnConfig:
        """A copy of the user's config with the job's settings added. Takes the job's arguments."""
        raise NotImplementedError

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        hashed = {name: parsed_args[name] for name in ("returnn_python_exe", "returnn_root")}
        return super().hash(hashed | {"returnn_config": cls.create_returnn_config(**parsed_args)})

    def tasks(self) -> Iterator[Task]:
        yield Task("create_files", resume="create_files", mini_task=True)
        yield Task("run", resume="run", rqmt=self.rqmt)

    def create_files(self) -> None:
        if self.model_checkpoint is not None:
            checkpoint_file(self.model_checkpoint)  # to fail before the run is queued
        write_config(self._completed_config(), self.out_returnn_config_file)
        self._command().write_script("rnn.sh")

    def run(self) -> None:
        self.create_files()  # what is not hashed may have changed since the last attempt
        shutil.rmtree(_CRASH_DIR, ignore_errors=True)
        os.makedirs(os.path.dirname(gs.TMP_PREFIX) or ".", exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=gs.TMP_PREFIX) as private:
            folder = Path(private, "work")  # copies take over its mode, which must not lock colleagues out
            folder.mkdir()
            try:
                run_runtime(self._command(), cwd=str(folder))
                self._require_outputs(folder)
            except Exception:
                shutil.copytree(folder, _CRASH_DIR, symlinks=True)
                raise
            for name, output in self._results().items():
                _move(folder / name, Path(output.get_path()))
            shutil.copytree(folder, ".", dirs_exist_ok=True, ignore_dangling_symlinks=True)

    def preflight(self, folder: str) -> Iterator[str]:
        config = self._completed_config()
        return rehearse(self, config, folder, self.returnn_python_exe, self.returnn_root, output_files=self._results())

    def _results(self) -> dict[str, tk.Path]:
        """The outputs that the run must write, by name."""
        raise NotImplementedError

    def _outputs_named(self, names: Sequence[str], argument: str) -> dict[str, tk.Path]:
        if isinstance(names, str):
            raise ValueError(f"{argument} must be a list of names, such as [{names!r}].")
        for index, name in enumerate(names):
            path = PurePath(name)
            if path.is_absolute() or ".." in path.parts or path.parts in ((), (_CONFIG_FILE,)):
                raise ValueError(f"{argument}[{index}]: {name!r} must be inside the output folder, and not its config.")
        return {name: self.output_path(name) for name in names}

    def _require_outputs(self, folder: Path) -> None:
        if missing := [name for name in self._results() if not (folder / name).exists()]:
            raise ReturnnError(
                f"The forward run did not write {', '.join(missing)}. Its forward_callback must write each output of "
                f"the job in the current folder, which held: {', '.join(sorted(os.listdir(folder))) or 'nothing'}."
            )

    def _completed_config(self, **own: Any) -> ReturnnConfig:
        return self.create_returnn_config(
            model_checkpoint=self.model_checkpoint,
            returnn_config=self.returnn_config,
            log_verbosity=self.log_verbosity,
            device=self.device,
            **own,
        )

    def _command(self) -> Command:
        return launch.runtime_command(
            self.returnn_python_exe, self.returnn_root, self.out_returnn_config_file, threads=self.rqmt["cpu"]
        )


class ReturnnForwardJobV2(_ForwardJob):
    """Runs a forward config in a temporary folder, where its ``forward_callback`` must write each of ``output_files``.

    Those become ``out_files[name]``. Anything else is kept in ``work/``, and after a failure in ``work/crash_dir``.
    The hash covers the checkpoint, the config, ``returnn_python_exe`` and ``returnn_root``: not ``output_files``.
    Without a checkpoint the model keeps its initial parameters. ``device=None`` is the GPU where the engine has one.
    """

    def __init__(
        self,
        *,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
        output_files: list[str],
        log_verbosity: int = 5,
        device: str | None = None,
        time_rqmt: float = 4,
        mem_rqmt: float = 4,
        cpu_rqmt: int = 2,
    ) -> None:
        rqmt = {"cpu": cpu_rqmt, "mem": mem_rqmt, "time": time_rqmt}
        super().__init__(
            model_checkpoint, returnn_config, returnn_python_exe, returnn_root, log_verbosity, device, rqmt
        )
        self.out_files = self._outputs_named(output_files, "output_files")

    @classmethod
    def create_returnn_config(
        cls,
        *,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        log_verbosity: int,
        device: str | None,
        **_: Any,
    ) -> ReturnnConfig:
        return _forward_config(returnn_config, model_checkpoint, "forward", device=device, log_verbosity=log_verbosity)

    def _results(self) -> dict[str, tk.Path]:
        return self.out_files


class ReturnnForwardJob(_ForwardJob):
    """The predecessor of ``ReturnnForwardJobV2``. Its ``out_hdf_files`` are ``hdf_outputs`` and ``output.hdf``.

    With torch, no runtime writes any of them: the config's ``forward_callback`` must, in any format.
    ``eval_mode`` runs the task ``eval`` and expects no ``output.hdf``. RETURNN has that task only for TensorFlow.
    """

    def __init__(
        self,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
        hdf_outputs: list[str] | None = None,
        eval_mode: bool = False,
        *,
        log_verbosity: int = 5,
        device: str | None = None,
        time_rqmt: float = 4,
        mem_rqmt: float = 4,
        cpu_rqmt: int = 2,
    ) -> None:
        self.eval_mode = eval_mode
        rqmt = {"cpu": cpu_rqmt, "mem": mem_rqmt, "time": time_rqmt}
        super().__init__(
            model_checkpoint, returnn_config, returnn_python_exe, returnn_root, log_verbosity, device, rqmt
        )
        self._refuse_what_cannot_run()
        self.out_hdf_files = self._outputs_named(hdf_outputs or [], "hdf_outputs")
        if not eval_mode:
            self.out_default_hdf = self.out_hdf_files[_DEFAULT_HDF] = self.output_path(_DEFAULT_HDF)

    @classmethod
    def create_returnn_config(
        cls,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        eval_mode: bool,
        log_verbosity: int,
        device: str | None,
        **_: Any,
    ) -> ReturnnConfig:
        if "task" in editable_copy(returnn_config).config:
            raise refusal(KeyPath("config").item("task"), "the job sets this. ReturnnForwardJobV2 lets you choose.")
        if eval_mode and model_checkpoint is None:
            raise ValueError("eval_mode=True needs a model_checkpoint.")
        unhashed: dict[str, Any] = {"device": device, "log_verbosity": log_verbosity}
        if not eval_mode:
            unhashed |= {"forward_override_hdf_output": True, "output_file": _DEFAULT_HDF}
        return _forward_config(returnn_config, model_checkpoint, "eval" if eval_mode else "forward", **unhashed)

    def _results(self) -> dict[str, tk.Path]:
        return self.out_hdf_files

    def _completed_config(self, **own: Any) -> ReturnnConfig:
        return super()._completed_config(eval_mode=self.eval_mode, **own)

    def _refuse_what_cannot_run(self) -> None:
        config, is_bundled = self.returnn_config, self.returnn_root is None
        if self.eval_mode and (is_bundled or config.get("backend") == "torch"):
            raise ValueError(
                'eval_mode=True works only with TensorFlow: RETURNN\'s task "eval" fails on a torch config, and the '
                "bundled runtime has none. Leave it out, and compute the scores in forward_step."
            )
        # Code may define the callback, and a fork of RETURNN may do without one.
        has_writer = config.get("forward_callback") or config.get("forward_init_hook")
        if is_bundled and not (has_writer or config.python_prolog or config.python_epilog):
            raise refusal(
                KeyPath("config").item("forward_callback"),
                f"this is missing. With torch, only a callback writes {_DEFAULT_HDF} and the hdf_outputs.",
            )


def _forward_config(
    returnn_config: ReturnnConfig, checkpoint: PtCheckpoint | tk.Path | None, task: str, **unhashed: Any
) -> ReturnnConfig:
    """The user's own settings win, except for the model."""
    config = editable_copy(returnn_config)
    for key in ("load", "model"):
        if key in config.config:
            raise refusal(KeyPath("config").item(key), "the job sets the model. Pass it as model_checkpoint.")
    config.config.setdefault("task", task)
    if checkpoint is None:
        config.config.setdefault("allow_random_model_init", True)
    else:
        config.config["load"] = checkpoint
    config.post_config = {"log": ["./returnn.log"], **unhashed} | config.post_config
    config.check_consistency()
    return config


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():  # from an interrupted attempt
        shutil.rmtree(target)
    shutil.move(source, target)
