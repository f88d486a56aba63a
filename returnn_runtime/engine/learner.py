"""All that a training changes from step to step: the model, its optimizers, and the user's own state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config.options import option_keys
from returnn_runtime.distributed.team import Team
from returnn_runtime.engine.compiling import compile_model
from returnn_runtime.engine.model import Origin, load_model
from returnn_runtime.engine.options import StepOptions, TrainOptions
from returnn_runtime.errors import DataError
from returnn_runtime.training.finite import ensure_finite
from returnn_runtime.training.optimizers import OptimizerOptions, Optimizers
from returnn_runtime.training.precision import Precision, PrecisionOptions
from returnn_runtime.training.snapshots import copy_to_cpu
from returnn_runtime.training.user_state import packed, unpacked

_STATE_VERSION = 1
_OPTIMIZER_KEYS = option_keys(OptimizerOptions) | option_keys(PrecisionOptions)


class Learner:
    """Optimizers are made with `base_rate`, which Lion's `decoupled_weight_decay` refers to."""

    def __init__(
        self, options: TrainOptions, origin: Origin | None, extern_data: ExternData, base_rate: float, team: Team
    ) -> None:
        self.options, self.extern_data, self.device = options.step, extern_data, extern_data.device
        self.precision, self._base_rate = Precision(self.options.precision, self.device), base_rate
        self.team = team
        self._weights_only = options.model.torch_load_weights_only
        model_options = replace(options.model, get_model=self.precision.casting(options.model.get_model))
        self._loaded = load_model(model_options, origin, self.device, for_training=True)
        self.model, self.step = self._loaded.module, self._loaded.steps_done
        compile_model(self.model, options.run.torch_compile)
        self.optimizers = Optimizers(self.options.optimizers, self.model, self.precision, base_rate)
        self.user_state: dict[str, Any] = {}
        if origin is None:  # get_model may draw from generators that are not seeded
            team.adopt_first_rank_s(self.model)

    def restage(self, options: StepOptions, changed_keys: set[str]) -> None:
        self.options = options
        if changed_keys & _OPTIMIZER_KEYS:
            self.precision, old = Precision(options.precision, self.device), self.optimizers
            self.optimizers = Optimizers(options.optimizers, self.model, self.precision, self._base_rate)
            self.optimizers.take_over(old)

    def state_dicts(self) -> tuple[Mapping[str, Any], dict[str, Any]]:
        """Those for the model file and the optimizer file. Raises if they are not worth saving, or would not load."""
        ensure_finite(self.model, self.optimizers)
        own = {"version": _STATE_VERSION, "training_state": self.packed_user_state()}
        model, optimizer = self._loaded.state_dict(), self.optimizers.state_dict() | own
        if self.team.size > 1:
            optimizer["ranks"] = self.team.collect(self._own_part(model, optimizer) if self.team.rank else {})
        return model, optimizer

    def packed_user_state(self) -> dict[str, Any]:
        return packed(self.user_state, must_be_plain=self._weights_only)

    def load_optimizer_file(self, content: Mapping[str, Any], file: str) -> None:
        if content.get("version", _STATE_VERSION) != _STATE_VERSION:
            raise DataError(f"{file} has the format {content['version']}. Use a newer Merope.")
        if len(parts := content.get("ranks", ())) == self.team.size and (own := parts[self.team.rank]):
            self.model.load_state_dict(own["model"], strict=False)
            content, self.step = {**content, **own["optimizer"]}, own["step"]
        self.optimizers.load_state_dict(content, file)
        self.user_state.clear()
        self.user_state.update(unpacked(content["training_state"], self.device) if "training_state" in content else {})

    def load_snapshot(self, snapshot: Mapping[str, Any], file: str) -> None:
        if difference := sorted(snapshot["model"].keys() ^ self._loaded.state_dict().keys()):
            raise DataError(f"{file} and the model that get_model returns differ in {', '.join(difference)}.")
        try:
            self.model.load_state_dict(snapshot["model"], strict=False)
        except RuntimeError as error:
            raise DataError(f"{file} does not fit the model that get_model returns. {error}") from None
        self.step = snapshot["step"]
        self.load_optimizer_file(snapshot["optimizer"], file)

    def _own_part(self, model: Mapping[str, Any], optimizer: Mapping[str, Any]) -> Any:
        """What may differ from rank 0, whose files have room for it."""
        if not self.team.has_own_parameters:
            buffers = dict(self.model.named_buffers())
            model = {name: value for name, value in model.items() if name in buffers}
            optimizer = {key: optimizer[key] for key in ("updaters", "training_state")}
        return copy_to_cpu({"model": model, "optimizer": optimizer, "step": self.step})
