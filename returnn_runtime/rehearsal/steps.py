"""One step of a training or a forward run, on the bundled runtime."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from returnn_runtime.batching import BatchLimits, Loader, Workers
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config import read_options
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.engine.forward import forward_data, forward_origin, run_forward
from returnn_runtime.engine.forward_options import ForwardOptions
from returnn_runtime.engine.inputs import Inputs, Wanted
from returnn_runtime.engine.model import load_model
from returnn_runtime.engine.options import TrainOptions
from returnn_runtime.engine.train import Training, training_data
from returnn_runtime.forward_callback import ForwardCallbackIface
from returnn_runtime.rehearsal.labels import with_labels_checked
from returnn_runtime.rehearsal.measure import require_measure
from returnn_runtime.rehearsal.samples import MadeUpDataset, Sample
from returnn_runtime.rehearsal.take import CALLBACK, Take
from returnn_runtime.training.state import ensure_finite

_CPU = torch.device("cpu")


def rehearse_training(take: Take, settings: Mapping[str, Any]) -> None:
    options = read_options(TrainOptions, settings)
    options = replace(options, train_step=with_labels_checked(options.train_step))
    with _Samples(take, options, ExternData(options.data.extern_data, _CPU)) as samples:
        inputs = {wanted.name: samples.sample(wanted, wanted.name) for wanted in training_data(options)}
        take.note_made_up_data()
        take.begin("building the model and its optimizer")
        training = Training(options, inputs, samples.extern_data)
        epoch = training.start.epochs_done + 1
        is_made_up = inputs["train"].is_made_up
        take.begin("the training step", on_made_up_data=is_made_up)
        training.train_epoch(epoch)
        if options.updater.accum_grad_multiple_step != 1:
            training.updater.update()  # which one batch may not have led to
        ensure_finite(training.model, training.updater.optimizer)
        for name in list(inputs)[1:]:
            take.begin(f"the evaluation on {name!r}", on_made_up_data=inputs[name].is_made_up)
            training.evaluate(epoch, name)
        take.begin("looking at the scores")
        require_measure(settings, training.history.epochs[epoch].scores)


def rehearse_forward(take: Take, settings: Mapping[str, Any]) -> None:
    options = read_options(ForwardOptions, settings)
    options = replace(options, forward_step=with_labels_checked(options.forward_step))
    with _Samples(take, options, ExternData(options.data.extern_data, _CPU, for_inference=True)) as samples:
        sample = samples.sample(forward_data(options), "forward_data")
        take.note_made_up_data()
        take.begin("building the model")
        model = load_model(options.model, forward_origin(options.model), _CPU)
        # First without the callback, which often needs a vocabulary that is not there yet.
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
