"""All that a training changes from step to step: the model, its optimizers, and the user's own state."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config.options import option_keys
from returnn_runtime.distributed.team import Team
from returnn_runtime.engine.compiling import compile_model
from returnn_runtime.engine.model import LoadedModel
from returnn_runtime.engine.options import StepOptions, TrainOptions
from returnn_runtime.engine.parameters import Parameters
from returnn_runtime.errors import DataError
from returnn_runtime.training.finite import ensure_finite
from returnn_runtime.training.optimizers import OptimizerOptions, Optimizers
from returnn_runtime.training.precision import Precision, PrecisionOptions
from returnn_runtime.training.snapshots import copy_to_cpu
from returnn_runtime.training.user_state import packed, unpacked

_STATE_VERSION = 1
_OF_EACH_RANK = ("updaters", "training_state")  # also where the ranks share their parameters
_OPTIMIZER_KEYS = option_keys(OptimizerOptions) | option_keys(PrecisionOptions)


class Learner:
    def __init__(
        self, options: TrainOptions, loaded: LoadedModel, extern_data: ExternData, base_rate: float, team: Team
    ) -> None:
        self.options, self.extern_data, self.device = options.step, extern_data, extern_data.device
        self.precision = Precision(self.options.precision, self.device)
        self.team = team
        self._weights_only = options.model.torch_load_weights_only
        self.model, self.step = loaded.module, loaded.steps_done
        compile_model(self.model, options.run.torch_compile)
        self.optimizers = Optimizers(self.options.optimizers, self.model, self.precision, base_rate)
        self.user_state: dict[str, Any] = {}

    def restage(self, options: StepOptions, changed_keys: set[str]) -> None:
        self.options = options
        if changed_keys & _OPTIMIZER_KEYS:
            self.precision = Precision(options.precision, self.device)
            self.optimizers.restage(options.optimizers, self.precision)

    def state_dicts(self) -> tuple[Mapping[str, Any], dict[str, Any]]:
        """Those for the model file and the optimizer file. Raises if they are not worth saving, or would not load."""
        ensure_finite(self.model, self.optimizers)
        own = {"version": _STATE_VERSION, "training_state": self.packed_user_state()}
        model, optimizer = self.model.state_dict(), self.optimizers.state_dict() | own
        if self.team.size > 1:
            optimizer["ranks"] = self.team.collect(self._own_part(model, optimizer) if self.team.rank else {})
        return model, optimizer

    def packed_user_state(self) -> dict[str, Any]:
        return packed(self.user_state, must_be_plain=self._weights_only)

    def load_optimizer_file(self, content: Mapping[str, Any], file: str) -> None:
        if content.get("version", _STATE_VERSION) != _STATE_VERSION:
            raise DataError(f"{file} has the format {content['version']}. Use a newer Merope.")
        if own := self._own_part_in(content):
            self.model.load_state_dict(own["model"], strict=False)
            content, self.step = {**content, **own["optimizer"]}, own["step"]
        self.optimizers.load_state_dict(content, file)
        self.user_state.clear()
        self.user_state.update(unpacked(content["training_state"], self.device) if "training_state" in content else {})

    def load_snapshot(self, snapshot: Mapping[str, Any], file: str) -> None:
        self.step = snapshot["step"]
        try:
            parameters = Parameters(self.model)
            parameters.restore(snapshot["model"], Path(file))
            parameters.require_complete()
            self.load_optimizer_file(snapshot["optimizer"], file)
        except DataError as error:
            raise DataError(f"{error}\nUndo the edit, or delete {file} to train its steps again.") from None

    def _own_part(self, model: Mapping[str, Any], optimizer: Mapping[str, Any]) -> Any:
        """What may differ from rank 0, whose files have room for it."""
        if not self.team.has_own_parameters:
            buffers = dict(self.model.named_buffers())
            model = {name: value for name, value in model.items() if name in buffers}
            optimizer = {key: optimizer[key] for key in _OF_EACH_RANK}
        return copy_to_cpu({"model": model, "optimizer": optimizer, "step": self.step})

    def _own_part_in(self, content: Mapping[str, Any]) -> Any:
        """Not one with parameters of its own, if the ranks now share them: only gradients would be kept equal."""
        if len(parts := content.get("ranks", ())) != self.team.size or not (own := parts[self.team.rank]):
            return None
        return own if self.team.has_own_parameters or own["optimizer"].keys() <= set(_OF_EACH_RANK) else None
