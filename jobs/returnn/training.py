"""The training job, and the jobs that choose among its checkpoints."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from jobs.returnn import launch, scores
from jobs.returnn.config import ReturnnConfig, editable_copy, warn_of_unhashed_settings
from jobs.returnn.launch import Command, Location
from jobs.returnn.preflight import rehearse
from jobs.returnn.process import ReturnnError, run_runtime
from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.learning_rates import read_learning_rates
from serialization.errors import KeyPath, refusal
from sisyphus import Job, Task, gs, tk

__all__ = ["GetBestEpochJob", "GetBestPtCheckpointJob", "PtCheckpoint", "ReturnnTrainingJob"]

_JOB_ARGUMENTS = ("device", "keep_epochs", "log_verbosity", "num_epochs", "save_interval")


class PtCheckpoint:
    """A ``.pt`` file. It hashes as its path, and is written into a config as its file name."""

    def __init__(self, path: tk.Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return os.path.exists(self)

    def _sis_hash(self) -> bytes:
        return self.path._sis_hash()

    def __fspath__(self) -> str:
        return self.path.get_path()

    def __str__(self) -> str:
        return os.fspath(self)

    def __repr__(self) -> str:
        return repr(os.fspath(self))


class ReturnnTrainingJob(Job):
    """Trains a model. An interrupted training goes on from its last checkpoint.

    The hash covers the config, ``returnn_python_exe``, ``returnn_root`` and the two process counts: not ``num_epochs``.
    ``out_checkpoints[epoch]`` is available as soon as it is saved, ``out_learning_rates`` when the job has finished.
    ``keep_epochs`` turns on the cleanup of old checkpoints, spares these, and limits ``out_checkpoints`` to them.
    ``device=None`` is the GPU where the engine has one. Time is in hours, memory in GB.
    """

    def __init__(
        self,
        returnn_config: ReturnnConfig,
        *,
        log_verbosity: int = 3,
        device: str | None = None,
        num_epochs: int = 1,
        save_interval: int = 1,
        keep_epochs: Iterable[int] | None = None,
        time_rqmt: float = 4,
        mem_rqmt: float = 4,
        cpu_rqmt: int = 2,
        distributed_launch_cmd: str = "torchrun",
        horovod_num_processes: int | None = None,
        multi_node_slots: int | None = None,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        device = launch.choose_device(device)
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.distributed_launch_cmd = distributed_launch_cmd
        self.horovod_num_processes = horovod_num_processes
        self.multi_node_slots = multi_node_slots
        self._check_distribution()
        self.returnn_config = self.create_returnn_config(
            returnn_config, log_verbosity, device, num_epochs, save_interval, keep_epochs, horovod_num_processes
        )
        warn_of_unhashed_settings(self.returnn_config)

        saved = [*range(save_interval, num_epochs, save_interval), num_epochs]
        self.num_epochs = num_epochs
        self.keep_epochs = set(saved if keep_epochs is None else keep_epochs)
        # Without keep_epochs, a cleanup in the config may delete any checkpoint but the last.
        self._promised_epochs = sorted({num_epochs, *set(keep_epochs or ()).intersection(saved)})

        self.out_returnn_config_file = self.output_path("returnn.config")
        self.out_learning_rates = self.output_path("learning_rates")
        self.out_model_dir = self.output_path("models", directory=True)
        self.out_checkpoints = {
            epoch: PtCheckpoint(self.output_path(f"models/{_checkpoint_name(epoch)}"))
            for epoch in saved
            if epoch in self.keep_epochs
        }
        self.out_plot_se = self.output_path("score_and_error.png")
        self.out_plot_lr = self.output_path("learning_rate.png")
        self.returnn_config.post_config["model"] = os.path.join(self.out_model_dir.get_path(), "epoch")

        per_node = (horovod_num_processes or 1) // (multi_node_slots or 1)
        self.rqmt: dict[str, Any] = {
            "gpu": per_node if device == "gpu" else 0,
            "cpu": cpu_rqmt * per_node,
            "mem": mem_rqmt * per_node,
            "time": time_rqmt,
        }
        if multi_node_slots:
            self.rqmt["multi_node_slots"] = multi_node_slots

    @classmethod
    def create_returnn_config(
        cls,
        returnn_config: ReturnnConfig,
        log_verbosity: int,
        device: str | None,
        num_epochs: int,
        save_interval: int,
        keep_epochs: Iterable[int] | None,
        horovod_num_processes: int | None,
        **_: Any,
    ) -> ReturnnConfig:
        """A copy of the user's config with the job's settings added."""
        config = editable_copy(returnn_config)
        _check_training_config(config, num_epochs=num_epochs, save_interval=save_interval)
        hashed: dict[str, Any] = {"task": "train", "target": "classes", "learning_rate_file": "learning_rates"}
        if horovod_num_processes is not None:
            hashed["use_horovod"] = True
        config.config = hashed | config.config
        config.post_config |= {
            "device": device,
            "log_verbosity": log_verbosity,
            "num_epochs": num_epochs,
            "save_interval": save_interval,
        }
        for key, default in {"log": ["./returnn.log"], "use_train_proc_manager": True}.items():
            if key not in config.config:
                config.post_config.setdefault(key, default)
        if keep_epochs is not None:
            config.post_config["cleanup_old_models"] = _cleanup_that_keeps(config, keep_epochs)
        config.check_consistency()
        return config

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        hashed = {name: parsed_args[name] for name in ("returnn_python_exe", "returnn_root")}
        for name in ("horovod_num_processes", "multi_node_slots"):
            if parsed_args[name] is not None:
                hashed[name] = parsed_args[name]
        return super().hash(hashed | {"returnn_config": ReturnnTrainingJob.create_returnn_config(**parsed_args)})

    def tasks(self) -> Iterator[Task]:
        yield Task("create_files", resume="create_files", mini_task=True)
        yield Task("run", resume="run", rqmt=self.rqmt)
        yield Task("plot", resume="plot", mini_task=True)

    def create_files(self) -> None:
        self.returnn_config.write(self.out_returnn_config_file.get_path())
        self._command().write_script("rnn.sh")

    def run(self) -> None:
        run_runtime(self._command())
        checkpoints = [os.path.join(self.out_model_dir, _checkpoint_name(epoch)) for epoch in self._promised_epochs]
        if missing := [path for path in (self._score_file(), *checkpoints) if not os.path.exists(path)]:
            raise ReturnnError(
                f"The runtime exited with status 0 but left no {', '.join(missing)}. Its log says why it stopped."
            )
        _link_or_copy(self._score_file(), self.out_learning_rates.get_path())

    def plot(self) -> None:
        from jobs.returnn import figures

        path = self.out_learning_rates.get_path()
        rates = {epoch: data.learning_rate for epoch, data in read_learning_rates(path).items() if data.error}
        figures.draw_scores({"": scores.read_curves(path)}, self.out_plot_se.get_path())
        figures.draw_learning_rates(rates, self.out_plot_lr.get_path())

    def preflight(self, folder: str) -> Iterator[str]:
        return rehearse(self, self.returnn_config, folder, self.returnn_python_exe, self.returnn_root)

    def path_available(self, path: tk.AbstractPath) -> bool:
        # The runtime gives a checkpoint its name only once it is whole.
        comes_early = path.path.partition("/")[0] in (self.out_model_dir.path, self.out_returnn_config_file.path)
        return bool(super().path_available(path)) or (comes_early and os.path.exists(path.get_path()))

    def info(self) -> str | None:
        """For example ``epoch 3/8, dev_loss_ctc 0.412``, counting the epochs that are done."""
        progress = self._progress()
        if progress is None:
            return None
        return ", ".join(filter(None, [f"epoch {progress.epoch}/{self.num_epochs}", progress.score]))

    def completed_fraction(self) -> float | None:
        progress = self._progress()
        return None if progress is None else min(1.0, progress.epoch / self.num_epochs)

    def _progress(self) -> scores.Progress | None:
        measure = self.returnn_config.get("learning_rate_control_error_measure")
        key = measure if isinstance(measure, str) else None
        return scores.progress(self._score_file(), key) or scores.progress(self.out_learning_rates.get_path(), key)

    def _score_file(self) -> str:
        work = self._sis_path(gs.JOB_WORK_DIR)
        return os.path.join(gs.BASE_DIR, work, self.returnn_config.get("learning_rate_file"))

    def _command(self) -> Command:
        processes = self.horovod_num_processes
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes}", "--tee=3"]
        command = launch.runtime_command(
            self.returnn_python_exe,
            self.returnn_root,
            self.out_returnn_config_file,
            threads=self.rqmt["cpu"] * (self.multi_node_slots or 1) / (processes or 1),
            launcher=torchrun if processes and self.distributed_launch_cmd == "torchrun" else (),
        )
        if processes and self.distributed_launch_cmd == "mpirun":
            exports = [word for name in command.environment for word in ("-x", name)]
            command.arguments[:0] = ["mpirun", "-np", str(processes), "-bind-to", "none", "-map-by", "slot", *exports]
        return command

    def _check_distribution(self) -> None:
        processes, nodes, launcher = self.horovod_num_processes, self.multi_node_slots, self.distributed_launch_cmd
        if launcher not in ("torchrun", "mpirun"):
            raise ValueError(f'distributed_launch_cmd must be "torchrun" or "mpirun", not {launcher!r}.')
        if (processes or nodes) and self.returnn_root is None:
            raise ValueError(
                "The bundled runtime trains in one process. "
                "Leave out horovod_num_processes and multi_node_slots, or name a RETURNN checkout in returnn_root."
            )
        if nodes and (not processes or processes % nodes):
            raise ValueError(f"horovod_num_processes={processes} must be a multiple of multi_node_slots={nodes}.")
        if nodes and nodes > 1 and launcher == "torchrun":
            raise ValueError('torchrun is started on one node only. multi_node_slots needs the launcher "mpirun".')


class GetBestEpochJob(Job):
    """Sorts the epochs by the score ``key``, lowest first, and puts the one at ``index`` in ``out_epoch``."""

    def __init__(self, model_dir: tk.Path, learning_rates: tk.Path, key: str, index: int = 0) -> None:
        self.model_dir = model_dir
        self.learning_rates = learning_rates
        self.key = key
        self.index = index
        self.out_epoch = self.output_var("epoch")

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", mini_task=True)

    def run(self) -> None:
        self.out_epoch.set(self._best_epoch())

    def _best_epoch(self) -> int:
        return scores.ranked_epoch(self.learning_rates.get_path(), self.key, self.index)


class GetBestPtCheckpointJob(GetBestEpochJob):
    """Also keeps that epoch's checkpoint as ``out_checkpoint``, which outlives a cleanup of the training."""

    def __init__(self, model_dir: tk.Path, learning_rates: tk.Path, key: str, index: int = 0) -> None:
        super().__init__(model_dir, learning_rates, key, index)
        self.out_checkpoint = PtCheckpoint(self.output_path("checkpoint.pt"))

    def run(self) -> None:
        epoch = self._best_epoch()
        checkpoint = os.path.join(self.model_dir.get_path(), _checkpoint_name(epoch))
        if not os.path.isfile(checkpoint):
            raise FileNotFoundError(
                f"Epoch {epoch} was chosen by {self.key}, but {checkpoint} was deleted or never saved. "
                "Train with save_interval=1, and with a cleanup_old_models whose keep_best_n covers it."
            )
        _link_or_copy(checkpoint, os.fspath(self.out_checkpoint))
        self.out_epoch.set(epoch)


def _check_training_config(config: ReturnnConfig, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1.")
    for key in _JOB_ARGUMENTS:
        if config.get(key) is not None:
            where = KeyPath("config" if key in config.config else "post_config").item(key)
            raise refusal(where, f"the job sets this. Pass it as ReturnnTrainingJob(..., {key}=...).")
    if config.get("backend") != "torch":
        raise refusal(KeyPath("config").item("backend"), f'must be "torch", but is {config.get("backend")!r}.')
    if "model" in config.config:
        raise refusal(KeyPath("config").item("model"), "the job chooses where checkpoints go. Leave this out.")
    if not isinstance(config.get("learning_rate_file", ""), str):
        raise refusal(KeyPath("config").item("learning_rate_file"), "must be a file name, or be left out.")


def _cleanup_that_keeps(config: ReturnnConfig, epochs: Iterable[int]) -> dict[str, Any]:
    cleanup = config.post_config.get("cleanup_old_models", True)
    options = {} if cleanup is True else cleanup
    if not isinstance(options, dict) or "keep" in options:
        raise refusal(
            KeyPath("post_config").item("cleanup_old_models"),
            'with keep_epochs, this must be True or a dict without "keep". Leave out one of the two.',
        )
    return options | {"keep": sorted(epochs)}


def _checkpoint_name(epoch: int) -> str:
    return f"epoch.{epoch:03d}.pt"


def _link_or_copy(source: str, target: str) -> None:
    if os.path.lexists(target):
        os.remove(target)
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # another file system, or one without hard links
        with atomic_path(target) as partial:
            shutil.copyfile(source, partial)
