"""Calls a config's functions as MiniReturnn does, when the engine calls those of RETURNN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from returnn_runtime import frontend
from returnn_runtime.batching.batch import PLACE_KEY
from returnn_runtime.forward_callback import ForwardCallbackIface
from returnn_runtime.mini import context
from returnn_runtime.mini.engine_view import EngineView
from returnn_runtime.tensor import TensorDict

Function = Callable[..., Any]


class Adapter(ForwardCallbackIface):
    """For one run. Its methods take the user's function, and then what the engine passes."""

    def __init__(self, engine: EngineView, *, is_training: bool, hooks: dict[str, Function | None]) -> None:
        self._engine, self._is_training, self._hooks = engine, is_training, hooks
        self._pass: tuple[int, bool] | None = None

    def get_model(self, function: Function, *, epoch: int, step: int, device: str, **_: Any) -> Any:
        """The engine names the checkpoint's last step and epoch, MiniReturnn those that come next."""
        engine, has_begun = self._engine, step > 0
        engine.epoch = epoch + 1 if self._is_training and (has_begun or not epoch) else epoch
        engine._train_step, engine._device = step + has_begun, torch.device(device).type
        self._begin("load")
        engine._model = function(epoch=engine.epoch, step=engine._train_step)
        return engine._model

    def train_step(self, function: Function, *, model: torch.nn.Module, extern_data: TensorDict, **_: Any) -> None:
        ours = frontend.get_run_ctx()
        if self._pass != (ours.epoch, ours.train_flag):
            self._pass, self._engine.epoch = (ours.epoch, ours.train_flag), ours.epoch
            self._begin("train_step")
        theirs = context.get_run_ctx()
        self._engine._train_step = ours.step
        theirs.init_step(ours.step)
        function(model=model, data=self._as_dict(extern_data), run_ctx=theirs)
        for name, marked in theirs.losses.items():
            count = None if marked.inv_norm_factor is None else torch.as_tensor(marked.inv_norm_factor).reshape(())
            ours.mark_as_loss(
                marked.loss.reshape(()),
                name,
                scale=marked.scale,
                use_normalized_loss=bool(count),  # as in total_loss
                custom_inv_norm_factor=count,
            )

    def init(self, *, model: torch.nn.Module) -> None:
        self._begin("forward_step")
        self._call_hook("forward_init_hook")

    def forward_step(self, function: Function, *, extern_data: TensorDict, **_: Any) -> None:
        theirs = context.get_run_ctx()
        theirs.init_step(self._engine._train_step)
        function(model=self._engine._model, data=self._as_dict(extern_data), run_ctx=theirs)

    def finish(self) -> None:
        self._call_hook("forward_finish_hook")

    def _begin(self, stage: str) -> None:
        context.begin(stage, self._engine._device, self._engine, self._engine.epoch)

    def _call_hook(self, name: str) -> None:
        if hook := self._hooks[name]:
            with torch.enable_grad():
                hook(context.get_run_ctx())

    def _as_dict(self, inputs: TensorDict) -> dict[str, Any]:
        """Each tensor with its sizes as `key:sizeN`, on the device. What is no number comes as a list."""
        data: dict[str, Any] = {}
        for key, tensor in inputs.data.items():
            if isinstance(raw := tensor.raw_tensor, np.ndarray) or key == PLACE_KEY:
                data[key] = raw.tolist()
                continue
            data[key], data[f"{key}:size0"] = raw, torch.tensor(len(raw), device=raw.device)
            for axis, dim in enumerate(tensor.dims[1:], 1):
                sizes = torch.full([len(raw)], raw.shape[axis]) if dim.dyn_size is None else dim.dyn_size
                data[f"{key}:size{axis}"] = sizes.to(raw.device, torch.int64)
        return data
