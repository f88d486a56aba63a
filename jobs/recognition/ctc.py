"""Recognition with a CTC model."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jobs.lib.arguments import require_count
from jobs.lib.text_dicts import NBest, write_entries
from jobs.recognition.spelling import Speller
from jobs.returnn import launch
from jobs.returnn.checkpoint import PtCheckpoint, checkpoint_file
from jobs.returnn.config import ReturnnConfig, editable_copy
from jobs.returnn.forward import ReturnnForwardJobV2
from jobs.returnn.launch import Location
from jobs.returnn.preflight import rehearse
from jobs.returnn.process import run_runtime
from jobs.returnn.review import review_for_run
from returnn_runtime.errors import DataError
from serialization import PartialImport
from serialization.errors import KeyPath, refusal
from serialization.snippets import resolved
from sisyphus import Job, Task, tk

__all__ = ["CtcRecognitionJob"]

_LABELS_FILE = "labels.jsonl"
_UNHASHED = ("device", "time_rqmt", "mem_rqmt", "cpu_rqmt")


class CtcRecognitionJob(Job):
    """Recognizes each of ``shards``, which are HDF files or dataset dicts, in a task of its own.

    The config's ``forward_step`` marks logits or log-probabilities as ``output_name``, with the dims batch, time and
    labels. ``targets`` are the options of the vocabulary. The blank is the last output, unless ``blank_index`` says
    otherwise. ``beam_size=1`` takes the best path, and more does a prefix beam search.
    ``out_search_results`` has the best text for each tag, and ``out_n_best`` all of the beam with their scores.
    """

    def __init__(
        self,
        *,
        model_checkpoint: PtCheckpoint | tk.Path | None,
        returnn_config: ReturnnConfig,
        shards: Sequence[tk.Path | Mapping[str, Any]],
        targets: Mapping[str, Any],
        beam_size: int = 1,
        blank_index: int | None = None,
        output_name: str = "log_probs",
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
        device: str | None = None,
        time_rqmt: float = 4,
        mem_rqmt: float = 4,
        cpu_rqmt: int = 1,
    ) -> None:
        require_count("beam_size", beam_size)
        if not isinstance(shards, list | tuple) or not shards:
            raise ValueError("shards must be a list of HDF files or dataset dicts, such as a job's out_hdfs.")
        if not isinstance(targets, Mapping):
            raise ValueError(f"targets must be the options of a vocabulary, as for a dataset, not {targets!r}.")
        self.model_checkpoint = model_checkpoint
        self.returnn_config = editable_copy(returnn_config)
        for key in ("forward_data", "forward_callback"):
            if self.returnn_config.get(key) is not None:
                raise refusal(KeyPath("config").item(key), "the job sets this. For your own, use ReturnnForwardJobV2.")
        self.shards = shards
        self.targets = targets
        self.beam_size = beam_size
        self.blank_index = blank_index
        self.output_name = output_name
        self.returnn_python_exe = launch.argument_or_setting(returnn_python_exe, "RETURNN_PYTHON_EXE")
        self.returnn_root = launch.argument_or_setting(returnn_root, "RETURNN_ROOT")
        self.device = launch.choose_device(device, self.returnn_config.post_config.get("device"))
        self.rqmt = {"gpu": int(self.device == "gpu"), "cpu": cpu_rqmt, "mem": mem_rqmt, "time": time_rqmt}
        review_for_run(self._config(1))
        self.out_search_results = self.output_path("search_results.py")
        self.out_n_best = self.output_path("n_best.py.gz")

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        return super().hash({name: value for name, value in parsed_args.items() if name not in _UNHASHED})

    def tasks(self) -> Iterator[Task]:
        yield Task("search", resume="search", rqmt=self.rqmt, args=range(1, len(self.shards) + 1))
        yield Task("merge", resume="merge", mini_task=True)

    def preflight(self, folder: str) -> Iterator[str]:
        runtime = self.returnn_python_exe, self.returnn_root
        return rehearse(self, self._config(1), folder, *runtime, output_files=[_LABELS_FILE])

    def search(self, number: int) -> None:
        if self.model_checkpoint is not None:
            checkpoint_file(self.model_checkpoint)
        folder = Path(f"shard.{number}").absolute()
        (folder / _LABELS_FILE).unlink(missing_ok=True)
        self._config(number).write(config_file := folder / "returnn.config")
        runtime = self.returnn_python_exe, self.returnn_root
        command = launch.runtime_command(*runtime, tk.Path(str(config_file)), threads=self.rqmt["cpu"])
        command.write_script(os.fspath(folder / "rnn.sh"))
        run_runtime(command, cwd=str(folder))

    def merge(self) -> None:
        speller = Speller(resolved(dict(self.targets)), self.blank_index)
        found: dict[str, NBest] = {}
        for number in range(1, len(self.shards) + 1):
            for tag, hypotheses in _read_shard(number, speller.text):
                if tag in found:
                    raise DataError(f"The sequence {tag!r} is in shards[{number - 1}], and was there before.")
                found[tag] = hypotheses
        write_entries(self.out_n_best, sorted(found.items()))
        write_entries(self.out_search_results, ((tag, found[tag][0][1]) for tag in sorted(found)))

    def _config(self, number: int) -> ReturnnConfig:
        shard, config = self.shards[number - 1], editable_copy(self.returnn_config)
        search = {"output_name": self.output_name, "blank_index": self.blank_index, "beam_size": self.beam_size}
        config.config["forward_data"] = (
            shard if isinstance(shard, Mapping) else {"class": "HDFDataset", "files": [shard]}
        )
        config.config["forward_callback"] = PartialImport(
            "jobs.lib.ctc_callback.CtcSearch", hashed_arguments={"filename": _LABELS_FILE, **search}
        )
        return ReturnnForwardJobV2.create_returnn_config(
            model_checkpoint=self.model_checkpoint, returnn_config=config, log_verbosity=3, device=self.device
        )


def _read_shard(number: int, text_of: Callable[[list[int], int], str]) -> Iterator[tuple[str, NBest]]:
    with open(f"shard.{number}/{_LABELS_FILE}", encoding="utf-8") as lines:
        for tag, outputs, hypotheses in map(json.loads, lines):
            yield tag, [(score, text_of(labels, outputs)) for score, labels in hypotheses]
