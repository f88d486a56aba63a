"""The training job. As in i6_core, this module also offers the checkpoint class and the jobs that use checkpoints."""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from jobs.returnn import launch, scores, training_config
from jobs.returnn.checkpoint import PtCheckpoint, link_or_copy
from jobs.returnn.config import ReturnnConfig, editable_copy
from jobs.returnn.config_file import write_config
from jobs.returnn.continuation import TrainingDirectory
from jobs.returnn.distribution import Distribution
from jobs.returnn.epochs import Plan, checkpoint_name, epoch_of
from jobs.returnn.launch import Command, Location
from jobs.returnn.preflight import rehearse
from jobs.returnn.process import ReturnnError, run_runtime
from jobs.returnn.review import review_for_run
from jobs.returnn.selection import AverageTorchCheckpointsJob, GetBestEpochJob, GetBestPtCheckpointJob
from jobs.returnn.training_config import CLEANUP
from returnn_runtime.formats.learning_rates import read_learning_rates
from sisyphus import Job, Task, gs, tk

__all__ = [
    "AverageTorchCheckpointsJob",
    "GetBestEpochJob",
    "GetBestPtCheckpointJob",
    "PtCheckpoint",
    "ReturnnTrainingJob",
]

log = logging.getLogger(__name__)


class ReturnnTrainingJob(Job):
    """Trains a model. An interrupted training goes on from its last saved step.

    The hash covers the config, ``returnn_python_exe``, ``returnn_root`` and the two process counts: not ``num_epochs``.
    ``out_checkpoints[epoch]`` is available as soon as it is saved, the scores and ``out_model_dir`` at the end.
    ``keep_epochs`` turns on the cleanup of old checkpoints, spares these, and limits ``out_checkpoints`` to them.
    ``device=None`` is the GPU where the engine has one. Time is in hours, memory in GB.
    ``ranks`` is the number of processes on one node, or ``(nodes, processes on each)``. CPUs and memory are per rank.
    """

    # What other jobs need, and the cleanup of old checkpoints has to spare
    _needed_epochs: frozenset[int] = frozenset()
    _needed_ranks: frozenset[int] = frozenset()
    _choices: frozenset[tuple[str, int]] = frozenset()

    # For recipes and subclasses that were written for i6_core
    out_models = None
    _relink = staticmethod(link_or_copy)
    check_blacklisted_parameters = staticmethod(training_config.refuse_job_arguments)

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
        ranks: int | tuple[int, int] | None = None,
    ) -> None:
        device = launch.choose_device(device)
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.distributed_launch_cmd = distributed_launch_cmd
        distribution = Distribution.of(distributed_launch_cmd, horovod_num_processes, multi_node_slots, ranks)
        self.horovod_num_processes, self.multi_node_slots = distribution.processes, distribution.nodes
        distribution.check(self.returnn_root)
        self.returnn_config = self.create_returnn_config(
            returnn_config, log_verbosity, device, num_epochs, save_interval, keep_epochs, distribution.processes
        )
        if distribution.processes and self.returnn_config.get("torch_distributed") is None:
            self.returnn_config.config.pop("torch_distributed", None)
            self.returnn_config.post_config["torch_distributed"] = {}
        review_for_run(self.returnn_config)

        self.num_epochs = num_epochs
        self._named_epochs = None if keep_epochs is None else set(keep_epochs)
        saved = self._plan().saved
        self.keep_epochs = set(saved if keep_epochs is None else keep_epochs)

        self.out_returnn_config_file = self.output_path("returnn.config")
        self.out_learning_rates = self.output_path("learning_rates")
        self.out_model_dir = self.output_path("models", directory=True)
        self.out_checkpoints = {
            epoch: PtCheckpoint(self.output_path(f"models/{checkpoint_name(epoch)}"))
            for epoch in saved
            if epoch in self.keep_epochs
        }
        self.out_plot_se = self.output_path("score_and_error.png")
        self.out_plot_lr = self.output_path("learning_rate.png")
        self.returnn_config.post_config["model"] = os.path.join(self.out_model_dir.get_path(), "epoch")

        per_node = distribution.per_node
        self.rqmt: dict[str, Any] = {
            "gpu": per_node if device == "gpu" else 0,
            "cpu": cpu_rqmt * per_node,
            "mem": mem_rqmt * per_node,
            "time": time_rqmt,
        }
        if distribution.nodes:
            self.rqmt["multi_node_slots"] = distribution.nodes
        if not hasattr(Job, "outdated_because"):  # Sisyphus never asks
            self._warn_if_outdated()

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
        training_config.check_training_config(config, num_epochs=num_epochs, save_interval=save_interval)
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
            config.post_config[CLEANUP] = training_config.cleanup_that_keeps(config, keep_epochs)
        config.check_consistency()
        return config

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        names = ("distributed_launch_cmd", "horovod_num_processes", "multi_node_slots", "ranks")
        spread = Distribution.of(*map(parsed_args.get, names))  # type: ignore[arg-type]
        parsed_args = parsed_args | {"horovod_num_processes": spread.processes, "multi_node_slots": spread.nodes}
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
        config = training_config.sparing(self.returnn_config, self._needed_epochs, self._needed_ranks)
        write_config(config, self.out_returnn_config_file)
        self._command().write_script("rnn.sh")

    def run(self) -> None:
        if not self._distribution().is_first_node:
            if not self._directory().has_overshot():
                run_runtime(self._command())  # whose ranks read the config only once the first node has joined
            return
        self.create_files()  # what is not hashed may have changed since the last attempt
        directory = self._directory()
        last = directory.plan.num_epochs
        if directory.has_lost_its_end():
            raise ReturnnError(
                f"The training is past epoch {last} and has no checkpoint of it, so it cannot end there. Choose "
                "another num_epochs, or train anew, with all jobs made from it, by `merope retry --fresh`."
            )
        if not directory.has_overshot():
            run_runtime(self._command())
        score_file = directory / directory.score_file
        # Earlier checkpoints may be deleted to free space. The manager knows which of them something still needs.
        checkpoint = os.path.join(self.out_model_dir, checkpoint_name(last))
        if missing := [path for path in (score_file, checkpoint) if not os.path.exists(path)]:
            raise ReturnnError(
                f"The runtime exited with status 0 but left no {', '.join(missing)}. Its log says why it stopped."
            )
        scores.copy_up_to(last, score_file, self.out_learning_rates.get_path())
        directory.record_completion()

    def plot(self) -> None:
        from jobs.returnn import figures

        path = self.out_learning_rates.get_path()
        rates = {epoch: data.learning_rate for epoch, data in read_learning_rates(path).items() if data.error}
        figures.draw_scores({"": scores.read_curves(path)}, self.out_plot_se.get_path())
        figures.draw_learning_rates(rates, self.out_plot_lr.get_path())

    def preflight(self, folder: str) -> Iterator[str]:
        return rehearse(self, self.returnn_config, folder, self.returnn_python_exe, self.returnn_root)

    def path_available(self, path: tk.AbstractPath) -> bool:
        if super().path_available(path):
            return True
        top, _, name = path.path.partition("/")
        # A manager asks for each output that something waits for, before it hands the job to a worker.
        if (epoch := epoch_of(name)) and epoch not in self._needed_epochs:
            self._needed_epochs |= {epoch}
        # Both runtimes give a checkpoint its name only once it is whole. The folder is whole only at the end.
        return top in (self.out_model_dir.path, self.out_returnn_config_file.path) and os.path.isfile(path.get_path())

    def outdated_because(self) -> str | None:
        return self._directory().shortfall()

    def files_to_resume_from(self) -> dict[str, str]:
        return self._directory().files_to_resume_from()

    def progress_mark(self) -> object | None:
        """The name and time of the state that was saved last."""
        try:
            with os.scandir(self.out_model_dir.get_path()) as entries:
                saved = [(entry.stat().st_mtime_ns, entry.name) for entry in entries if entry.name.endswith(".pt")]
        except FileNotFoundError:
            return None
        return list(max(saved)) if saved else None

    def spare_rank(self, index: int) -> None:
        """Have the cleanup keep the checkpoint at ``index`` in the order of each score, as a job will choose it."""
        if index < 0 <= min(self._needed_ranks, default=0) and self.returnn_config.get(CLEANUP):
            log.warning(
                "%s keeps all its checkpoints: a job chooses one by index=%d, and %s spares only the lowest scores.",
                self.job_id(),
                index,
                CLEANUP,
            )
        self._needed_ranks |= {index}

    def expect_choice(self, key: str, index: int) -> None:
        """A job needs the checkpoint at ``index`` by the score ``key``, so the training cannot end early without it."""
        self._choices |= {(key, index)}

    def info(self) -> str | None:
        """For example ``epoch 3/8, dev_loss_ctc 0.412``, counting the epochs that are done."""
        progress = self._progress()
        if progress is None:
            return None
        return ", ".join(filter(None, [f"epoch {progress.epoch}/{self.num_epochs}", progress.score]))

    def completed_fraction(self) -> float | None:
        progress = self._progress()
        return None if progress is None else min(1.0, progress.epoch / self.num_epochs)

    def score_curves(self) -> dict[str, dict[int, float]]:
        return scores.curves_of_training(self)

    def _progress(self) -> scores.Progress | None:
        measure = self.returnn_config.get("learning_rate_control_error_measure")
        key = measure if isinstance(measure, str) else None
        directory = self._directory()
        return scores.progress(directory / directory.scores_at_hand(), key)

    def _plan(self) -> Plan:
        setting = self.returnn_config.get
        return Plan(
            num_epochs=setting("num_epochs"),
            save_interval=setting("save_interval"),
            keep_epochs=self._named_epochs,
            has_cleanup=bool(setting(CLEANUP)),
            choices=self._choices,
        )

    def _directory(self) -> TrainingDirectory:
        score_file = os.path.join(gs.JOB_WORK_DIR, self.returnn_config.get("learning_rate_file"))
        return TrainingDirectory(os.path.join(gs.BASE_DIR, self._sis_path()), score_file, self._plan())

    def _command(self) -> Command:
        return self._distribution().command(
            self.returnn_python_exe, self.returnn_root, self.out_returnn_config_file, cpus=self.rqmt["cpu"]
        )

    def _distribution(self) -> Distribution:
        return Distribution(self.distributed_launch_cmd, self.horovod_num_processes, self.multi_node_slots)

    def _warn_if_outdated(self) -> None:
        if reason := self.outdated_because():
            log.warning(
                "%s Sisyphus does not notice, and uses the old results. Stop it, and run: merope continue %s CONFIG",
                reason,
                shlex.quote(self._sis_path()),
            )
