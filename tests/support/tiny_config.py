"""A config that runs on both runtimes: a small CTC model on the files that `tiny_setup.write_corpus` makes."""

import os
from functools import partial

import numpy as np
import torch

import returnn.frontend as rf
from returnn.forward_iface import ForwardCallbackIface
from returnn.tensor import Dim, Tensor, batch_dim
from returnn.util.file_cache import CachedFile

corpus = globals()["corpus"]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(12, 16)
        self.conv = torch.nn.Conv1d(16, 16, 3, padding=1)
        self.norm = torch.nn.LayerNorm(16)
        self.dropout = torch.nn.Dropout(dropout)
        self.out = torch.nn.Linear(16, 8)

    def forward(self, letters):
        hidden = self.conv(self.embed(letters).transpose(1, 2)).transpose(1, 2)
        return self.out(self.dropout(self.norm(hidden.tanh()))).log_softmax(-1)


def get_model(**_):
    return Model()


def train_step(*, model, extern_data, **_):
    letters, phonemes = extern_data["data"], extern_data["phonemes"]
    lengths, target_lengths = letters.dims[1].dyn_size_ext, phonemes.dims[1].dyn_size_ext
    log_probs = model(letters.raw_tensor)
    ctc = torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1), phonemes.raw_tensor, lengths.raw_tensor, target_lengths.raw_tensor, reduction="none"
    )
    run = rf.get_run_ctx()
    run.mark_as_loss(loss=ctc, name="ctc", custom_inv_norm_factor=target_lengths, use_normalized_loss=True)
    run.mark_as_loss(-log_probs.mean(-1), "smooth", dims=letters.dims, scale=0.001)
    run.mark_as_loss(log_probs.argmax(-1) == 0, "blanks", dims=letters.dims, as_error=True)


def forward_step(*, model, extern_data, **_):
    log_probs = model(extern_data["data"].raw_tensor)
    halves = extern_data["data"].dims[1].dyn_size_ext.raw_tensor // 2
    half = Dim(Tensor("len", [batch_dim], "int32", raw_tensor=halves), name="half")
    same_half = Dim(rf.convert_to_tensor(halves, dims=[batch_dim]))
    run = rf.get_run_ctx()
    run.mark_as_output(log_probs.argmax(-1)[:, : halves.max()], "best", dims=[batch_dim, half])
    run.mark_as_output(log_probs[:, : halves.max()], "scores", dims=[batch_dim, same_half, Dim(8, name="classes")])
    run.mark_as_output(log_probs[:, 0, 0], "first")


class Collect(ForwardCallbackIface):
    def init(self, *, model):
        self.arrays = {}

    def process_seq(self, *, seq_tag, outputs):
        self.arrays |= {f"{seq_tag} {name}": output.raw_tensor for name, output in outputs.data.items()}
        self.arrays[f"{seq_tag} length"] = outputs["best"].dims[0].dyn_size_ext.raw_tensor

    def finish(self):
        np.savez("outputs.npz", **self.arrays)


def shard(files, *, ordering):
    return {"class": "HDFDataset", "files": [CachedFile(file) for file in files], "seq_ordering": ordering}


backend = "torch"
behavior_version = 24
device = "cpu"
dropout = 0.0
extern_data = {
    "data": {"dims": [batch_dim, Dim(None, name="time")], "sparse_dim": Dim(12, name="letters"), "dtype": "int32"},
    "phonemes": {"dim": 8, "sparse": True, "available_for_inference": False},
}
train = {
    "class": "DistributeFilesDataset",
    "files": [f"{corpus}/train{number}.hdf" for number in range(5)],
    "partition_epoch": 2,
    "seq_ordering": "random",
    "get_sub_epoch_dataset": partial(shard, ordering="laplace:.10"),
}
dev = forward_data = {"class": "HDFDataset", "files": [f"{corpus}/dev.hdf"]}
forward_callback = Collect
file_cache_opts = {"cache_directory": os.path.abspath("cache")}
torch_dataloader_opts = {"num_workers": 0}
batch_size = 120
max_seqs = 10
num_epochs = 4
optimizer = {"class": "adamw", "weight_decay": 0.1, "epsilon": 1e-6}
learning_rate = 0.02
learning_rate_file = "learning_rates"
model = "models/epoch"
log = ["./returnn.log"]
