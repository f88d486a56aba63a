"""The forward loop: each sequence's outputs go to the config's callback."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from returnn_runtime.batching.extern_data import ExternData, read_templates
from returnn_runtime.config import call_user, require
from returnn_runtime.engine.forward_options import ForwardOptions
from returnn_runtime.engine.inputs import Input, Inputs, Wanted
from returnn_runtime.engine.model import LoadedModel, Origin, load_model, named_origin, select_device
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.errors import ConfigError
from returnn_runtime.frontend import RunCtx
from returnn_runtime.log import logger
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn_runtime.tensor.tensor import dtype_name
from returnn_runtime.training.checkpoints import Checkpoints


def forward(options: ForwardOptions) -> None:
    device = select_device(options.model.device)
    extern_data = ExternData(options.data.extern_data, device, for_inference=True)
    with Inputs(options.data, extern_data, options.model.random_seed, options.data.loading.workers()) as inputs:
        source = inputs.open(forward_data(options))
        origin = forward_origin(options.model)
        model = load_model(options.model, origin, device)
        if origin is None and list(model.module.parameters()):
            logger.warning('The model runs with its initial parameters. config["load"] names a checkpoint.')
        run_forward(options, model, source, extern_data)


@torch.no_grad()
def run_forward(options: ForwardOptions, model: LoadedModel, source: Input, extern_data: ExternData) -> None:
    expected = None if options.model_outputs is None else read_templates(options.model_outputs, "model_outputs")
    callback = options.forward_callback() if callable(options.forward_callback) else options.forward_callback
    is_callback = all(hasattr(callback, method) for method in ("init", "process_seq", "finish"))
    require(is_callback, "forward_callback", "a ForwardCallbackIface, its class, or a function that returns one")
    started, count = time.monotonic(), 0
    model.module.eval()
    callback.init(model=model.module)
    for batch in source.epoch(model.epoch):
        if expected:
            expected.reset_content()
        step = max(model.steps_done - 1, 0)
        context = RunCtx(stage="forward_step", epoch=model.epoch, step=step, expected_outputs=expected)
        with context.active():
            call_user(options.forward_step, model=model.module, extern_data=extern_data.fill(batch))
            context.check_outputs_complete()
            pieces = {name: _per_sequence(output, len(batch)) for name, output in context.outputs.data.items()}
            for tag in batch.tags.tolist():
                outputs = TensorDict()
                outputs.data = {name: next(piece) for name, piece in pieces.items()}
                callback.process_seq(seq_tag=tag, outputs=outputs)
        count += len(batch)
        logger.debug("Forward: %d sequences%s", count, "" if batch.progress is None else f" ({batch.progress:.0%})")
    callback.finish()
    logger.info("Forward is complete: %d sequences in %.1f s", count, time.monotonic() - started)


def forward_data(options: ForwardOptions) -> Wanted:
    # Longest first: little padding, and a batch too large for memory shows at once.
    name, longest_first = options.forward_data, options.sort_dataset
    if not isinstance(name, str):
        return Wanted("forward_data", name, is_top_level=False, longest_first=longest_first)
    spec = getattr(options.data, name) if name in ("train", "dev", "eval") else None
    require(
        spec, "forward_data", f'a dataset, or "train", "dev" or "eval" if that is set; there is no dataset {name!r}'
    )
    return Wanted(name, spec, is_top_level=True, longest_first=longest_first)


def forward_origin(options: ModelOptions) -> Origin | None:
    """The checkpoint that the config names, or else the last under its `model` prefix."""
    if named := named_origin(options, "load") or named_origin(options, "load_epoch"):
        return named
    checkpoints = Checkpoints(options.storage.model or "")
    epochs = checkpoints.epochs(options.storage.num_epochs) if checkpoints.prefix else []
    return Origin(checkpoints.model_file(epochs[-1]), epochs[-1]) if epochs else None


def _per_sequence(output: Tensor, count: int) -> Iterator[Tensor]:
    """Each sequence of `output`, on NumPy, cut to its own lengths."""
    if batch_dim not in output.dims or output.raw_tensor.shape[output.dims.index(batch_dim)] != count:
        shape = tuple(output.raw_tensor.shape)
        raise ConfigError(f"The output {output} of shape {shape} needs a batch_dim with the batch's {count} sequences.")
    dims = [dim for dim in output.dims if dim != batch_dim]
    array = _to_numpy(output.copy_compatible_to_dims_raw([batch_dim, *dims]))
    sizes = {
        axis: _per_sequence(dim.get_size_tensor(), count)
        for axis, dim in enumerate(dims)
        if dim.dyn_size_ext is not None and batch_dim in dim.dyn_size_ext.dims
    }
    template = output.copy_template(dtype=dtype_name(array))
    for index in range(count):
        own_dims, cut = list(dims), [slice(None)] * len(dims)
        for axis, size in sizes.items():
            own_dims[axis] = Dim(next(size), name=dims[axis].name, kind=dims[axis].kind)
            length, room = own_dims[axis].get_dim_value(), array.shape[axis + 1]
            if not 0 <= length <= room:
                raise ConfigError(
                    f"The output {output} has {room} entries along {dims[axis]}, but a length of {length}."
                )
            cut[axis] = slice(length)
        piece = template.copy_template_new_dim_tags(own_dims)
        piece.raw_tensor = array[index, ...][(*cut, ...)]
        yield piece


def _to_numpy(raw: Any) -> Any:
    if not isinstance(raw, torch.Tensor):
        return np.asarray(raw)
    return (raw.float() if raw.dtype == torch.bfloat16 else raw).numpy(force=True)
