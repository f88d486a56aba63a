"""A config that runs on MiniReturnn and here: a small CTC model on the files that `tiny_setup.write_corpus` makes."""

import json

import numpy as np
import torch

from returnn.datasets.util.hdf import SimpleHDFWriter
from returnn.torch.context import get_run_ctx

corpus = globals()["corpus"]


class Model(torch.nn.Module):
    def __init__(self, **_):
        super().__init__()
        context = get_run_ctx()
        dataset = context.engine.train_dataset or context.engine.forward_dataset
        assert context.stage == "load"
        self.embed = torch.nn.Embedding(dataset.datasets["words"].get_data_dim("data"), 16)
        self.norm = torch.nn.LayerNorm(16)
        self.out = torch.nn.Linear(16, 8)

    def forward(self, letters):
        sharpness = get_run_ctx().epoch if self.training else 1
        return self.out(self.norm(self.embed(letters)) * sharpness).log_softmax(-1)


get_model = Model


def train_step(*, model, data, run_ctx, **_):
    log_probs, counts = model(data["letters"]), data["phonemes:size1"]
    ctc = torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1), data["phonemes"], data["letters:size1"], counts, reduction="sum", zero_infinity=True
    )
    run_ctx.mark_as_loss(name="ctc", loss=ctc, inv_norm_factor=counts.sum())
    run_ctx.mark_as_loss(-log_probs.float().mean(), "smooth", scale=0.1)
    run_ctx.mark_as_loss(torch.tensor(float(run_ctx.global_step)), "step", scale=0)


def forward_init_hook(run_ctx, **_):
    run_ctx.seen, run_ctx.writer = [], SimpleHDFWriter("output.hdf", dim=8, ndim=2)
    run_ctx.seen.append([run_ctx.engine._train_step, torch.is_grad_enabled(), run_ctx.stage, run_ctx.device])
    run_ctx.engine._model = torch.nn.Sequential(run_ctx.engine._model, torch.nn.Softmax(-1))


def forward_step(*, model, data, run_ctx, **_):
    run_ctx.writer.insert_batch(model(data["letters"]).numpy(), data["letters:size1"].tolist(), data["seq_tag"])
    plain = {key: [str(x.dtype), x.tolist()] if torch.is_tensor(x) else x for key, x in data.items()}
    run_ctx.seen.append(plain)


def forward_finish_hook(run_ctx, **_):
    run_ctx.writer.close()
    with open("seen.json", "w") as file:
        json.dump(run_ctx.seen, file)


def words(files, **options):
    return {
        "class": "MetaDataset",
        "datasets": {"words": {"class": "HDFDataset", "files": files, **options}},
        "data_map": {"letters": ("words", "data"), "phonemes": ("words", "phonemes")},
        "seq_order_control_dataset": "words",
    }


backend, device = "torch", "cpu"
train = words([f"{corpus}/train{number}.hdf" for number in range(3)], seq_ordering="laplace:.20", partition_epoch=2)
dev = forward = words([f"{corpus}/dev.hdf"])
eval_datasets = {"devtrain": words([f"{corpus}/train1.hdf"])}
num_workers_per_gpu = 0
batch_size, max_seqs = 100, 7
optimizer = {"class": "adamw", "epsilon": 1e-8, "weight_decay": 0.5}
learning_rates = list(np.linspace(0.01, 0.03, 4))
num_epochs = 4
model, learning_rate_file = "models/epoch", "learning_rates"
