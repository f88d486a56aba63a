"""The job that runs a model over a dataset."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from jobs.returnn import launch
from jobs.returnn.config import ReturnnConfig, editable_copy, warn_of_unhashed_settings
from jobs.returnn.launch import Command, Location
from jobs.returnn.preflight import rehearse
from jobs.returnn.process import ReturnnError, run_runtime
from jobs.returnn.training import PtCheckpoint
from serialization import snippets
from serialization.errors import KeyPath, refusal
from sisyphus import Job, Task, gs, tk

__all__ = ["ReturnnForwardJobV2"]

_CONFIG_FILE = "returnn.config"
_CRASH_DIR = "crash_dir"


class ReturnnForwardJobV2(Job):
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
        _check_output_names(output_files)
        self.model_checkpoint = model_checkpoint
        self.returnn_config = editable_copy(returnn_config)
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.log_verbosity = log_verbosity
        if device is None and (configured := self.returnn_config.post_config.get("device")):
            device = "cpu" if configured == "cpu" else "gpu"
        self.device = launch.choose_device(device)
        warn_of_unhashed_settings(self._completed_config())

        self.out_returnn_config_file = self.output_path(_CONFIG_FILE)
        self.out_files = {name: self.output_path(name) for name in output_files}
        self.rqmt: dict[str, Any] = {
            "gpu": int(self.device == "gpu"),
            "cpu": cpu_rqmt,
            "mem": mem_rqmt,
            "time": time_rqmt,
        }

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
        """A copy of the user's config with the job's settings added."""
        config = editable_copy(returnn_config)
        for key in ("load", "model"):
            if key in config.config:
                raise refusal(KeyPath("config").item(key), "the job sets the model. Pass it as model_checkpoint.")
        config.config.setdefault("task", "forward")
        if model_checkpoint is None:
            config.config.setdefault("allow_random_model_init", True)
        else:
            config.config["load"] = model_checkpoint
        unhashed = {"device": device, "log": ["./returnn.log"], "log_verbosity": log_verbosity}
        config.post_config = unhashed | config.post_config
        config.check_consistency()
        return config

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        hashed = {name: parsed_args[name] for name in ("returnn_python_exe", "returnn_root")}
        return super().hash(hashed | {"returnn_config": cls.create_returnn_config(**parsed_args)})

    def tasks(self) -> Iterator[Task]:
        yield Task("create_files", resume="create_files", mini_task=True)
        yield Task("run", resume="run", rqmt=self.rqmt)

    def create_files(self) -> None:
        checkpoint = snippets.resolved(self.model_checkpoint)
        if checkpoint is not None and not os.path.exists(checkpoint):
            raise FileNotFoundError(
                f"The checkpoint {checkpoint} does not exist. If a cleanup deleted it, name its epoch in keep_epochs."
            )
        self._completed_config().write(self.out_returnn_config_file.get_path())
        self._command().write_script("rnn.sh")

    def run(self) -> None:
        shutil.rmtree(_CRASH_DIR, ignore_errors=True)
        os.makedirs(os.path.dirname(gs.TMP_PREFIX) or ".", exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=gs.TMP_PREFIX) as folder:
            try:
                run_runtime(self._command(), cwd=folder)
                self._require_outputs(Path(folder))
            except Exception:
                shutil.copytree(folder, _CRASH_DIR, symlinks=True)
                raise
            for name, output in self.out_files.items():
                _move(Path(folder, name), Path(output.get_path()))
            shutil.copytree(folder, ".", dirs_exist_ok=True, ignore_dangling_symlinks=True)

    def preflight(self, folder: str) -> Iterator[str]:
        config = self._completed_config()
        return rehearse(self, config, folder, self.returnn_python_exe, self.returnn_root, output_files=self.out_files)

    def _require_outputs(self, folder: Path) -> None:
        if missing := [name for name in self.out_files if not (folder / name).exists()]:
            raise ReturnnError(
                f"The forward run did not write {', '.join(missing)}, which output_files names. Its forward_callback "
                f"must do so in the current folder, which held: {', '.join(sorted(os.listdir(folder))) or 'nothing'}."
            )

    def _completed_config(self) -> ReturnnConfig:
        return self.create_returnn_config(
            model_checkpoint=self.model_checkpoint,
            returnn_config=self.returnn_config,
            log_verbosity=self.log_verbosity,
            device=self.device,
        )

    def _command(self) -> Command:
        return launch.runtime_command(
            self.returnn_python_exe, self.returnn_root, self.out_returnn_config_file, threads=self.rqmt["cpu"]
        )


def _check_output_names(names: list[str]) -> None:
    if isinstance(names, str):
        raise ValueError(f"output_files must be a list of names, such as [{names!r}].")
    for index, name in enumerate(names):
        path = PurePath(name)
        if path.is_absolute() or ".." in path.parts or path.parts in ((), (_CONFIG_FILE,)):
            raise ValueError(f"output_files[{index}]: {name!r} must be inside the output folder, and not its config.")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():  # from an interrupted attempt
        shutil.rmtree(target)
    shutil.move(source, target)
