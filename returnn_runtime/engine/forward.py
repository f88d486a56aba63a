"""The forward loop: each sequence's outputs go to the config's callback."""

import time
from dataclasses import dataclass

import torch

from returnn_runtime.batching import Padded
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config import call_user, require
from returnn_runtime.engine.compiling import compile_model
from returnn_runtime.engine.forward_options import ForwardOptions
from returnn_runtime.engine.inputs import Input, Inputs, Wanted
from returnn_runtime.engine.model import LoadedModel, Origin, load_model, origin_to_load, select_device
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.engine.outputs import announced_outputs, per_sequence
from returnn_runtime.engine.parameters import some_of
from returnn_runtime.engine.splitting import in_parts_that_fit
from returnn_runtime.forward_callback import ForwardCallbackIface
from returnn_runtime.frontend import RunCtx
from returnn_runtime.log import logger
from returnn_runtime.modules.bridge import for_user
from returnn_runtime.monitoring.progress import Progress
from returnn_runtime.tensor import Tensor, TensorDict
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.precision import Precision


def forward(options: ForwardOptions) -> None:
    device = select_device(options.model.device)
    extern_data = options.data.inputs(device, for_inference=True)
    with Inputs(options.data, extern_data, options.model.random_seed, options.data.loading.workers()) as inputs:
        source = inputs.open(forward_data(options))
        model = forward_model(options, device)
        compile_model(model.module, options.torch_compile)
        if model.unloaded:
            advice = 'config["load"] names a checkpoint.'
            logger.warning("The model runs with its initial parameters in %s. %s", some_of(model.unloaded), advice)
        run_forward(options, model, source, extern_data)


def forward_model(options: ForwardOptions, device: torch.device) -> LoadedModel:
    return load_model(options.model, _origin(options.model), device, dtype=options.precision.float_dtype)


@torch.no_grad()
def run_forward(options: ForwardOptions, model: LoadedModel, source: Input, extern_data: ExternData) -> None:
    step = _Step(options, model, extern_data)
    callback = options.forward_callback() if callable(options.forward_callback) else options.forward_callback
    is_callback = all(hasattr(callback, method) for method in ("init", "process_seq", "finish"))
    require(is_callback, "forward_callback", "a ForwardCallbackIface, its class, or a function that returns one")
    started, count = time.monotonic(), 0
    model.module.eval()
    callback.init(model=for_user(model.module))
    with Progress("Forward", lambda: f"{count} sequences") as progress:
        for batch in source.epoch(model.epoch):
            if options.forward_auto_split_batch_on_oom:
                in_parts_that_fit(batch, extern_data.device, step.run, lambda result: result.hand_to(callback))
            else:
                step.run(batch).hand_to(callback)
            count += len(batch)
            progress.show(batch.progress)
    callback.finish()
    logger.info("Forward is complete: %d sequences in %.1f s", count, time.monotonic() - started)


@dataclass(frozen=True)
class _Result:
    context: RunCtx
    tags: list[str]
    outputs: dict[str, list[Tensor]]

    def hand_to(self, callback: ForwardCallbackIface) -> None:
        with self.context.active():
            for index, tag in enumerate(self.tags):
                outputs = TensorDict()
                outputs.data = {name: pieces[index] for name, pieces in self.outputs.items()}
                callback.process_seq(seq_tag=tag, outputs=outputs)


class _Step:
    """All that is done with a batch before the callback sees any of it, and so may be done again."""

    def __init__(self, options: ForwardOptions, model: LoadedModel, extern_data: ExternData) -> None:
        self._function, self._model, self._extern_data = options.forward_step, model, extern_data
        self._precision = Precision(options.precision, extern_data.device)
        self._expected = announced_outputs(options.model_outputs)

    def run(self, batch: Padded) -> _Result:
        model, expected = self._model, self._expected
        if expected:
            expected.reset_content()
        step = max(model.steps_done - 1, 0)
        context = RunCtx(stage="forward_step", epoch=model.epoch, step=step, expected_outputs=expected)
        with context.active(), self._precision.computing():
            inputs = self._precision.cast(self._extern_data.fill(batch))
            call_user(self._function, model=for_user(model.module), extern_data=inputs)
        context.check_outputs_complete()
        outputs = {name: per_sequence(output, len(batch)) for name, output in context.outputs.data.items()}
        return _Result(context, batch.tags.tolist(), outputs)


def forward_data(options: ForwardOptions) -> Wanted:
    # Longest first: little padding, and a batch too large for memory shows at once.
    name, longest_first = options.forward_data, options.sort_dataset
    if not (isinstance(name, str) and name.isidentifier()):
        return Wanted("forward_data", name, is_top_level=False, longest_first=longest_first)
    spec = getattr(options.data, name) if name in ("train", "dev", "eval") else None
    require(
        spec, "forward_data", f'a dataset, or "train", "dev" or "eval" if that is set; there is no dataset {name!r}'
    )
    return Wanted(name, spec, is_top_level=True, longest_first=longest_first)


def _origin(options: ModelOptions) -> Origin | None:
    """The checkpoint that the config names, or else the last under its `model` prefix."""
    if named := origin_to_load(options):
        return named
    checkpoints = Checkpoints(options.storage.model or "")
    epochs = checkpoints.epochs(options.storage.num_epochs) if checkpoints.prefix else []
    return Origin(checkpoints.model_file(epochs[-1]), epochs[-1]) if epochs else None
