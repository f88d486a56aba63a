"""The job that exports a model to ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jobs.returnn import launch
from jobs.returnn.checkpoint import PtCheckpoint, checkpoint_file
from jobs.returnn.config import ReturnnConfig
from jobs.returnn.config_file import write_config
from jobs.returnn.launch import Location
from jobs.returnn.process import run_runtime
from sisyphus import Job, Task

__all__ = ["TorchOnnxExportJob"]


class TorchOnnxExportJob(Job):
    """Writes the config's ``forward_step``, with the parameters of ``checkpoint``, to ``out_onnx_model``.

    Inputs and outputs are named by their keys, and ``key:sizeN`` for lengths. The names that are given set their order.
    """

    __sis_hash_exclude__ = {"input_names": None, "output_names": None}  # noqa: RUF012

    def __init__(
        self,
        *,
        returnn_config: ReturnnConfig,
        checkpoint: PtCheckpoint,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        device: str = "cpu",
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        for argument, names in (("input_names", input_names), ("output_names", output_names)):
            if isinstance(names, str) or any("," in name for name in names or ()):
                raise ValueError(f"{argument} must be a list of names without commas, but is {names!r}.")
        self.returnn_config, self.checkpoint, self.device = returnn_config, checkpoint, device
        self.input_names, self.output_names = input_names, output_names
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.out_returnn_config = self.output_path("returnn.config")
        self.out_onnx_model = self.output_path("model.onnx")

    def tasks(self) -> Iterator[Task]:
        if self.device == "cpu":
            yield Task("run", resume="run", mini_task=True)
        else:
            yield Task("run", resume="run", rqmt={"gpu": 1, "cpu": 1, "mem": 8, "time": 1})

    def run(self) -> None:
        write_config(self.returnn_config, self.out_returnn_config)
        files = self.out_returnn_config.get_path(), checkpoint_file(self.checkpoint), self.out_onnx_model.get_path()
        orders = {"--input_names": self.input_names, "--output_names": self.output_names}
        flags = [f"{flag}={','.join(names)}" for flag, names in orders.items() if names]
        arguments = [*files, f"--device={self.device}", *flags]
        command = launch.tool_command(self.returnn_python_exe, self.returnn_root, "torch_export_to_onnx.py", arguments)
        command.write_script("compile.sh")
        run_runtime(command)
