"""The config's options on what to show of a run."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import torch

from returnn_runtime.config import read_options, require
from returnn_runtime.errors import ConfigError
from returnn_runtime.file_cache.usage import readable_size
from returnn_runtime.log import logger
from returnn_runtime.training.readout import StepReport
from returnn_runtime.training.scores import format_scores

_ADVICE = 'Install it, or Merope with the extra "monitoring".'


@dataclass(frozen=True, kw_only=True)
class ProcessWatchOptions:
    watch_memory: bool = False
    use_lovely_tensors: bool = False

    def watching(self) -> ExitStack:
        stack = ExitStack()
        if self.use_lovely_tensors:
            try:
                import_module("lovely_tensors").monkey_patch()
            except ImportError as error:
                logger.warning('config["use_lovely_tensors"] needs lovely-tensors: %s. %s', error, _ADVICE)
        if self.watch_memory:
            from returnn_runtime.monitoring.memory import watching_memory  # with psutil, which few runs need

            stack.enter_context(watching_memory())
        return stack


@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    use_tensorboard: bool = False
    tensorboard_opts: dict[str, Any] = field(default_factory=dict)
    log_batch_size: bool = False
    torch_log_memory_usage: bool = False


@dataclass(frozen=True, kw_only=True)
class _BoardOptions:
    log_every_n_train_steps: int = 100
    log_dir: str = "runs"

    def __post_init__(self) -> None:
        require(self.log_every_n_train_steps > 0, 'tensorboard_opts"]["log_every_n_train_steps', "at least 1")


class Monitor(ExitStack):
    """Writes steps and scores to the log and to TensorBoard, which forgets what it had from `first_step` on."""

    def __init__(self, options: MonitorOptions, device: torch.device, first_step: int) -> None:
        super().__init__()
        self._options, self._device = options, device
        self._board_options = read_options(_BoardOptions, options.tensorboard_opts, 'config["tensorboard_opts"]')
        self._board: Any = None
        if options.use_tensorboard:
            try:
                writer = import_module("torch.utils.tensorboard").SummaryWriter
            except ImportError as error:
                raise ConfigError(f'config["use_tensorboard"] needs tensorboard: {error}. {_ADVICE}') from None
            # From the step after, as the scores of the last evaluation stand at `first_step`.
            self._board = self.enter_context(writer(self._board_options.log_dir, purge_step=first_step + 1))

    def step(self, dataset: str, report: StepReport) -> None:
        epoch, step, share = report.position
        if self._board and report.rate is not None and step % self._board_options.log_every_n_train_steps == 0:
            self.scores(dataset, step, report.values() | {"learning_rate": report.rate})
        if logger.isEnabledFor(logging.DEBUG):
            parts = [format_scores(report.values()), *self._sizes(report), self.device_memory()]
            where = f"Epoch {epoch} {dataset}, step {step}" + ("" if share is None else f" ({share:.0%})")
            logger.debug("%s: %s", where, ", ".join(filter(None, parts)))

    def scores(self, dataset: str, step: int, scores: Mapping[str, float]) -> None:
        for name, value in scores.items() if self._board else ():
            self._board.add_scalar(f"{dataset}/{name}", value, global_step=step)

    def device_memory(self) -> str:
        if not self._options.torch_log_memory_usage or self._device.type != "cuda":
            return ""
        return f"at most {readable_size(torch.cuda.max_memory_allocated(self._device))} on {self._device}"

    def _sizes(self, report: StepReport) -> list[str]:
        if not self._options.log_batch_size:
            return []
        return [f"{len(report.tags)} sequences", *(f"{key} up to {own.max()}" for key, own in report.lengths.items())]
