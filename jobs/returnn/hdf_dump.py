"""Any dataset in an HDF file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from jobs.returnn import launch
from jobs.returnn.config import CodeWrapper, ReturnnConfig
from jobs.returnn.launch import Location
from jobs.returnn.process import run_runtime
from returnn_runtime.upstream import known_as
from serialization.snippets import resolved
from sisyphus import Job, Task, tk

_UNHASHED = ("cpu", "mem", "file_size", "time", "returnn_python_exe")


@known_as("jobs.returnn.hdf")
class ReturnnDumpHDFJob(Job):
    """``out_hdf`` has one epoch of ``data``: a dataset dict, its source text, or a config file with ``train``.

    ``end_seq`` is the last sequence that is included. ``file_size`` is accepted and has no effect.
    """

    def __init__(
        self,
        data: Mapping[str, Any] | str | tk.Path,
        start_seq: int | None = None,
        end_seq: int | None = None,
        epoch: int | None = None,
        cpu: int = 2,
        mem: float = 8,
        file_size: float = 100,
        time: float = 4,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        self.data = data
        self.start_seq = start_seq
        self.end_seq = end_seq
        self.epoch = epoch
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.out_hdf = self.output_path("data.hdf")
        self.rqmt: dict[str, Any] = {"cpu": cpu, "mem": mem, "time": time}

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        return super().hash({name: value for name, value in parsed_args.items() if name not in _UNHASHED})

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        config_file = self.data.get_path() if isinstance(self.data, tk.Path) else "dataset.config"
        if not isinstance(self.data, tk.Path):
            dataset = CodeWrapper(self.data) if isinstance(self.data, str) else self.data
            ReturnnConfig({"train": dataset}).write(config_file)
        options = resolved({"start_seq": self.start_seq, "end_seq": self.end_seq, "epoch": self.epoch})
        flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
        runtime = self.returnn_python_exe, self.returnn_root
        run_runtime(launch.tool_command(*runtime, "hdf_dump.py", [config_file, "data.hdf", *flags]))
        os.replace("data.hdf", self.out_hdf)
