"""A forward step as a function from raw tensors to raw tensors, which can be traced."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from returnn_runtime.config import call_user
from returnn_runtime.engine.model import LoadedModel
from returnn_runtime.engine.outputs import announced_outputs
from returnn_runtime.frontend import RunCtx
from returnn_runtime.modules.bridge import for_user
from returnn_runtime.rehearsal.made_up import Lengths, make_up, may_be_audio
from returnn_runtime.tensor import Dim, Tensor, TensorDict

Raws = dict[str, torch.Tensor]


class Graph(torch.nn.Module):
    """Inputs and outputs are named `key`, and `key:sizeN` for the lengths along axis N."""

    def __init__(
        self, model: LoadedModel, step: Callable[..., Any], templates: Mapping[str, Tensor], model_outputs: Any
    ) -> None:
        super().__init__()
        self.model, self._loaded, self._step = model.module, model, step
        self._templates, self._expected = TensorDict(templates), announced_outputs(model_outputs)
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        self.dynamic_axes: dict[str, dict[int, str]] = {}
        self._labels: dict[Dim, str] = {}

    def made_up(self, trial: int, device: torch.device) -> Raws:
        """Each `trial` has other lengths and another number of sequences."""
        templates = self._templates.data
        longest = (16000 if may_be_audio(templates) else 108) * (2 + trial) // 2
        sequences = make_up(templates, Lengths(longest + trial, 6 + 3 * trial))[trial:]
        raws, seen = {}, set[Dim]()
        for key, template in templates.items():
            arrays = [torch.from_numpy(np.asarray(sequence[key])) for sequence in sequences]
            padded = (
                torch.nn.utils.rnn.pad_sequence(arrays, batch_first=True) if arrays[0].ndim else torch.stack(arrays)
            )
            raws[key] = padded.to(device, getattr(torch, template.dtype))
            for axis, dim in enumerate(template.dims):
                if dim.need_masking() and dim not in seen:
                    raws[f"{key}:size{axis}"] = torch.tensor([each.shape[axis - 1] for each in arrays]).int()
                seen.add(dim)
        return raws

    def run(self, raws: Raws) -> TensorDict:
        inputs = self._templates.copy_template()
        for tensors in filter(None, (self._expected, inputs)):
            tensors.reset_content()
        inputs.assign_from_raw_tensor_dict_(raws, with_scalar_dyn_sizes=False, duplicate_dims_are_excluded=True)
        for tensor in inputs.data.values():
            for dim, size in zip(tensor.dims, tensor.raw.shape, strict=True):
                if dim.is_dynamic() and not dim.need_masking():  # while tracing, `size` is a tensor
                    count = size if isinstance(size, torch.Tensor) else torch.tensor(size)
                    dim.dyn_size_ext = Tensor("size", (), "int32", raw_tensor=count.int())
        loaded = self._loaded
        context = RunCtx(
            stage="forward_step", epoch=loaded.epoch, step=loaded.steps_done, expected_outputs=self._expected
        )
        with context.active():
            call_user(self._step, model=for_user(self.model), extern_data=inputs)
        context.check_outputs_complete()
        self._note_axes(inputs, context.outputs)
        return context.outputs

    def raw_outputs(self, raws: Raws) -> Raws:
        return self.run(raws).as_raw_tensor_dict(include_scalar_dyn_sizes=False)

    def forward(self, *raws: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.raw_outputs(dict(zip(self.input_names, raws, strict=True)))
        return tuple(outputs[name].clone() for name in self.output_names)  # ONNX gives one value only one name

    def _note_axes(self, *sides: TensorDict) -> None:
        for key, tensor in (item for side in sides for item in side.data.items()):
            self.dynamic_axes.setdefault(key, self._axes(tensor))
            for axis, dim in enumerate(tensor.dims):
                if dim.need_masking() and dim.dyn_size_ext is not None:
                    self.dynamic_axes.setdefault(f"{key}:size{axis}", self._axes(dim.dyn_size_ext))

    def _axes(self, tensor: Tensor) -> dict[int, str]:
        """Axes of one name must be of one size, and two dimensions may share a name."""
        for dim in tensor.dims:
            if dim.is_dynamic() and dim not in self._labels:
                name = dim.name or "dim"
                self._labels[dim] = f"{name} {len(self._labels)}" if name in self._labels.values() else name
        return {axis: self._labels[dim] for axis, dim in enumerate(tensor.dims) if dim.is_dynamic()}
