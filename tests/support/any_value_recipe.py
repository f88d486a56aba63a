"""One training whose config holds each kind of value. Its dataset's arguments come from another job."""

from functools import partial

import numpy as np
import torch
from any_value_parts import Options, Order, Window, agreed, sub_epoch

from jobs.returnn import CodeWrapper, PtCheckpoint, ReturnnConfig, ReturnnTrainingJob
from returnn.tensor import Dim, batch_dim
from returnn.util.file_cache import CachedFile
from serialization import Collection, Import, NonhashedCode, PartialImport
from sisyphus import Job, Task, gs, tk
from sisyphus.delayed_ops import DelayedFormat

RATE = 0.02
# RETURNN's own way of sending an array to a loader process fails under NumPy 2.4.
USE_PRIOR = "assert prior.dtype == 'float32' and prior.trace() == 2; del prior"


class Prepare(Job):
    def __init__(self):
        self.out_tags, self.out_labels = self.output_path("tags"), self.output_var("labels")

    def tasks(self):
        yield Task("run", mini_task=True)

    def run(self):
        with open(self.out_tags, "w") as file:
            file.writelines(f"w0-{number}\n" for number in range(20))
        self.out_labels.set(8)


def decayed(step):
    return RATE if step == 0 else 0.9 * decayed(step - 1)


def top_level(files, dataset, caching):
    return sub_epoch(files, dataset, caching)


def training(caching):
    prepared = Prepare()
    dataset = {"class": "HDFDataset", "seq_ordering": "random", "seq_list_filter_file": prepared.out_tags}
    arguments = {"dataset": dataset, "caching": caching}

    def closure(files):
        return {**dataset, "files": [CachedFile(file) for file in files] if caching else files}

    spellings = [
        partial(partial(sub_epoch, dataset=dataset), caching=caching),
        partial(top_level, **arguments),
        closure,
        lambda files, dataset=dataset: sub_epoch(files, dataset, caching),
        partial(CodeWrapper("sub_epoch"), **arguments),
        CodeWrapper(DelayedFormat("lambda files: sub_epoch(files, {}, {})", dataset, caching)),
        PartialImport(sub_epoch, hashed_arguments=arguments),
        CodeWrapper("from_prolog"),
        CodeWrapper("from_epilog"),
    ]
    time = Dim(None, name="time")
    ring = {"options": Options(Order.RANDOM, Window(np.float32(2.5), prepared.out_labels), {prepared.out_tags})}
    ring |= {"ring": ring, "array": torch.eye(2), "dtype": torch.float16, "time": time}
    ring |= {"files": [CachedFile(prepared.out_tags), PtCheckpoint(prepared.out_tags)]}

    def report(*, epoch, **_):
        assert ring["ring"] is ring and ring["options"].files == {ring["files"][1]}
        print(
            "Found",
            ring["options"].order,
            *ring["options"].window,
            float(ring["array"].sum()),
            ring["dtype"],
            ring["time"].name,
            "in epoch",
            epoch,
        )

    settings = {
        "backend": "torch",
        "behavior_version": 24,
        "get_model": PartialImport("checked_model.Model", hashed_arguments={"labels": prepared.out_labels}),
        "train_step": Import("checked_model.ctc_step"),
        "extern_data": {
            "data": {"dims": [batch_dim, time], "sparse_dim": Dim(12, name="letters"), "dtype": "int32"},
            "phonemes": {"dim": prepared.out_labels, "sparse": True},
        },
        "train": {
            "class": "DistributeFilesDataset",
            "files": [tk.Path("train0.hdf")],
            "partition_epoch": 1,
            "get_sub_epoch_dataset": partial(agreed, spellings=spellings),
        },
        "batch_size": np.int64(100),
        "optimizer": {"class": "adam"},
        "dynamic_learning_rate": lambda *, global_train_step, **_: decayed(global_train_step),
        "epoch_end": report,
        "prior": np.eye(2, dtype="float32"),
    }
    prolog, epilog = (
        PartialImport(sub_epoch, hashed_arguments=arguments, import_as=name) for name in ("from_prolog", "from_epilog")
    )
    unhashed = {"cache_size": "0", "file_cache_opts": {"cache_directory": f"{gs.BASE_DIR}/cache"}}
    config = ReturnnConfig(
        settings,
        unhashed,
        python_prolog=[Import(sub_epoch), prolog],
        python_epilog=Collection([epilog, NonhashedCode(USE_PRIOR)]),
    )
    return ReturnnTrainingJob(config, cpu_rqmt=1, mem_rqmt=1)


def py():
    assert training(True) is not training(False)
    tk.register_output("scores", training(True).add_alias("train").out_learning_rates)
