"""The jobs that choose among a training's checkpoints, or average them. Their ids name i6_core's module for them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from jobs.lib.mini_job import MiniJob
from jobs.returnn import scores
from jobs.returnn.checkpoint import PtCheckpoint, checkpoint_file, link_or_copy
from jobs.returnn.epochs import checkpoint_name, stored_epochs
from jobs.returnn.launch import Command, Location
from jobs.returnn.process import run_runtime
from returnn_runtime.upstream import known_as
from sisyphus import Job, Task, tk

__all__ = ["AverageTorchCheckpointsJob", "GetBestEpochJob", "GetBestPtCheckpointJob"]


@known_as("jobs.returnn.training")
class GetBestEpochJob(MiniJob):
    """Sorts the epochs by the score ``key``, lowest first, and puts the one at ``index`` in ``out_epoch``."""

    def __init__(self, model_dir: tk.Path, learning_rates: tk.Path, key: str, index: int = 0) -> None:
        self.model_dir = model_dir
        self.learning_rates = learning_rates
        self.key = key
        self.index = index
        self.out_epoch = self.output_var("epoch")
        if spare_rank := getattr(getattr(learning_rates, "creator", None), "spare_rank", None):
            spare_rank(index)

    def run(self) -> None:
        self.out_epoch.set(scores.ranked_epoch(self.learning_rates.get_path(), self.key, self.index))


@known_as("jobs.returnn.training")
class GetBestPtCheckpointJob(GetBestEpochJob):
    """Also keeps that epoch's checkpoint as ``out_checkpoint``, which outlives a cleanup of the training."""

    def __init__(self, model_dir: tk.Path, learning_rates: tk.Path, key: str, index: int = 0) -> None:
        super().__init__(model_dir, learning_rates, key, index)
        self.out_checkpoint = PtCheckpoint(self.output_path("checkpoint.pt"))
        if expect_choice := getattr(getattr(learning_rates, "creator", None), "expect_choice", None):
            expect_choice(key, index)

    def run(self) -> None:
        stored = stored_epochs(self.model_dir.get_path())
        epoch = scores.ranked_epoch(self.learning_rates.get_path(), self.key, self.index, stored=stored)
        checkpoint = os.path.join(self.model_dir.get_path(), checkpoint_name(epoch))
        if not os.path.isfile(checkpoint):
            raise FileNotFoundError(
                f"Epoch {epoch} was chosen by {self.key}, but {checkpoint} was deleted or never saved. "
                "Restore it, or run the training anew by `merope retry --fresh`, with save_interval=1. "
                "The cleanup spares this job's choice only for the graph and the num_epochs that it runs with."
            )
        link_or_copy(checkpoint, os.fspath(self.out_checkpoint))
        self.out_epoch.set(epoch)


@known_as("jobs.returnn.training")
class AverageTorchCheckpointsJob(Job):
    """Writes the mean of ``checkpoints`` to ``out_checkpoint``.

    ``returnn_python_exe`` and ``returnn_root`` only enter the hash. The bundled tool always does the work, as RETURNN's
    gives a wrong mean for tied parameters, and the same for all that it gets right.
    """

    def __init__(
        self,
        *,
        checkpoints: Sequence[tk.Path | PtCheckpoint],
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        if isinstance(checkpoints, str | dict | set | os.PathLike) or not (listed := list(checkpoints)):
            raise ValueError("checkpoints must be a list of at least one, such as [training.out_checkpoints[8]].")
        self.checkpoints = [PtCheckpoint(each) if isinstance(each, tk.Path) else each for each in listed]
        self.returnn_python_exe = returnn_python_exe
        self.returnn_root = returnn_root
        self.out_checkpoint = PtCheckpoint(self.output_path("model/average.pt"))
        self.rqmt: dict[str, Any] = {"cpu": 1, "time": 0.5, "mem": 5}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        flags = ["--separator=", "--output_path", os.fspath(self.out_checkpoint)]
        files = map(checkpoint_file, self.checkpoints)
        run_runtime(Command([sys.executable, "-m", "returnn_runtime.average", *flags, "--checkpoints", *files], {}))
