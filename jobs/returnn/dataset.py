"""Statistics of a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, ClassVar

from jobs.returnn import launch
from jobs.returnn.config import ReturnnConfig, editable_copy
from jobs.returnn.launch import Location
from jobs.returnn.process import run_runtime
from sisyphus import Job, Task

__all__ = ["ExtractDatasetMeanStddevJob"]


class ExtractDatasetMeanStddevJob(Job):
    """The mean and standard deviation of the first epoch of the config's ``train``.

    ``out_mean_file`` and ``out_std_dev_file`` have a line for each feature, as the audio options ``norm_mean`` and
    ``norm_std_dev`` take them. ``out_mean`` and ``out_std_dev`` are those of all features together.
    """

    __sis_hash_exclude__: ClassVar = {"data_key": "data"}

    def __init__(
        self,
        returnn_config: ReturnnConfig,
        data_key: str = "data",
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        self.returnn_config = editable_copy(returnn_config)
        self.data_key = data_key
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.out_mean = self.output_var("mean_var")
        self.out_std_dev = self.output_var("std_dev_var")
        self.out_mean_file = self.output_path("mean")
        self.out_std_dev_file = self.output_path("std_dev")
        self.rqmt: dict[str, Any] = {"cpu": 2, "mem": 4, "time": 8}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        import numpy as np

        self.returnn_config.write("returnn.config")
        arguments = ["returnn.config", "--endseq=-1", "--type=null", "--dump_stats=stats", f"--key={self.data_key}"]
        run_runtime(launch.tool_command(self.returnn_python_exe, self.returnn_root, "dump-dataset.py", arguments))
        os.replace("stats.mean.txt", self.out_mean_file)
        os.replace("stats.std_dev.txt", self.out_std_dev_file)
        means, deviations = (np.loadtxt(file.get_path()) for file in (self.out_mean_file, self.out_std_dev_file))
        self.out_mean.set(float(means.mean()))
        self.out_std_dev.set(float(np.sqrt((deviations**2).mean() + means.var())))
