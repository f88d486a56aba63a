"""One step of a training or a forward run, on the bundled runtime."""

from collections.abc import Collection, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from returnn_runtime.batching import BatchLimits, Loader, Workers
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config import read_options
from returnn_runtime.config.dialect import RETURNN
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.distributed.team import Team
from returnn_runtime.engine.forward import forward_data, forward_model, run_forward
from returnn_runtime.engine.forward_options import ForwardOptions
from returnn_runtime.engine.inputs import Inputs, Wanted
from returnn_runtime.engine.options import TrainOptions
from returnn_runtime.engine.teams import distributed_options
from returnn_runtime.engine.train import Training, training_data
from returnn_runtime.forward_callback import ForwardCallbackIface
from returnn_runtime.rehearsal.labels import with_labels_checked
from returnn_runtime.rehearsal.measure import require_measure
from returnn_runtime.rehearsal.samples import MadeUpDataset, Sample
from returnn_runtime.rehearsal.take import CALLBACK, Take
from returnn_runtime.supervisor import Link

_CPU = torch.device("cpu")


def rehearse_training(take: Take, settings: MutableMapping[str, Any]) -> None:
    with _Rehearsed(take, settings) as training:
        training.prepare()
        epoch, samples = training.epochs_done + 1, training.samples
        if take.lacks_data("train"):
            return
        take.begin("the training step", on_made_up_data=samples["train"].is_made_up)
        training.train_epoch(epoch)
        training.learner.state_dicts()  # which must be worth saving
        for name in list(samples)[1:]:
            if take.lacks_data(name):
                return
            take.begin(f"the evaluation on {name!r}", on_made_up_data=samples[name].is_made_up)
            training.evaluate(epoch, name)
        take.begin("looking at the scores")
        require_measure(settings, training.storage.history.epochs[epoch].scores)


class _Rehearsed(Training):
    """On one small batch, which leads to an update."""

    def __init__(self, take: Take, settings: MutableMapping[str, Any]) -> None:
        self._take = take
        self.samples: dict[str, Sample] = {}
        distributed_options(settings)  # only checked, as a rehearsal is one process
        super().__init__(settings, Link(), Team())

    def adjust(self, options: TrainOptions) -> TrainOptions:
        step, updater = options.step, options.step.optimizers.updater

        def at_once(**position: Any) -> int:
            if callable(wanted := updater.accum_grad_multiple_step):
                int(wanted(**position))
            return 1

        step = replace(
            step,
            optimizers=replace(step.optimizers, updater=replace(updater, accum_grad_multiple_step=at_once)),
            train_step=step.train_step and with_labels_checked(step.train_step),
            custom_training_step=step.custom_training_step and with_labels_checked(step.custom_training_step),
        )
        # Compiling takes minutes, and the CPU's kernels say nothing about a GPU's.
        return replace(options, step=step, run=replace(options.run, torch_compile=False))

    @contextmanager
    def open_inputs(self, options: TrainOptions) -> Iterator[dict[str, Sample]]:
        with _Samples(self._take, options, self.extern_data) as samples:
            self.samples |= {wanted.name: samples.sample(wanted, wanted.name) for wanted in training_data(options)}
            self._take.note_made_up_data()
            self._take.begin("building the model and its optimizer")
            yield self.samples


def rehearse_forward(take: Take, settings: Mapping[str, Any]) -> None:
    options = read_options(ForwardOptions, settings)
    options = replace(options, forward_step=with_labels_checked(options.forward_step))
    with _Samples(take, options, options.data.inputs(_CPU, for_inference=True)) as samples:
        sample = samples.sample(forward_data(options), "forward_data")
        take.note_made_up_data()
        take.begin("building the model")
        model = forward_model(options, _CPU)
        if take.lacks_data("forward_data"):
            return
        # First without the callback, which often needs a vocabulary that is not there yet. MiniReturnn's step needs it.
        if options.data.dialect == RETURNN:
            take.begin("the forward step", on_made_up_data=sample.is_made_up)
            run_forward(replace(options, forward_callback=ForwardCallbackIface), model, sample, samples.extern_data)
        take.begin(CALLBACK, on_made_up_data=sample.is_made_up)
        run_forward(options, model, sample, samples.extern_data)
        take.require_outputs()


class _Samples(Inputs):
    """Without workers: starting one takes longer than reading a batch."""

    def __init__(self, take: Take, options: TrainOptions | ForwardOptions, extern_data: ExternData) -> None:
        super().__init__(options.data, extern_data, options.model.random_seed, Workers())
        self._take = take
        take.templates = extern_data.templates

    def sample(self, wanted: Wanted, name: str) -> Sample:
        """A dataset checks its options before it reads, so those are checked even if its files are pending."""
        take = self._take
        take.begin(f"opening the dataset {name!r}")
        try:
            loader = self.open(wanted, any_size=take.guessed_keys or ())
        except Exception as error:
            if not take.request.is_missed_by(type(error), str(error)):
                raise
            return self._made_up(name, "do not exist yet")
        return Sample(loader) if take.guessed_keys is None else self._made_up(name, "cannot be held against a guess")

    def check(self, dataset: NativeDataset, limits: BatchLimits, any_size: Collection[str]) -> None:
        self._take.has_read_files = True
        super().check(dataset, limits, any_size)

    def _made_up(self, name: str, reason: str) -> Sample:
        self._take.made_up_because[name] = reason
        dataset, inputs = MadeUpDataset(self._take.make_up()), self.extern_data
        loader = Loader(dataset, BatchLimits(), prepare=inputs.stage, check=inputs.check)
        return Sample(self.enter_context(loader), is_made_up=True)
