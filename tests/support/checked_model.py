"""A model and steps for the tests of `merope check`, each with switches for the mistakes that people make."""

import torch
from torch.nn import functional

import returnn.frontend as rf
from returnn.forward_iface import ForwardCallbackIface
from returnn.tensor import Dim


class Model(torch.nn.Module):
    def __init__(self, *, labels=8, letters=12, features=None, kernel=1, stride=1, expects=16, **_):
        super().__init__()
        self.embed = torch.nn.Linear(features, 16) if features else torch.nn.Embedding(letters, 16)
        self.conv = torch.nn.Conv1d(16, 16, kernel, stride)
        self.out = torch.nn.Linear(expects, labels)

    def forward(self, data):
        hidden = self.conv(self.embed(data.raw_tensor).transpose(1, 2)).transpose(1, 2)
        frames = (lengths(data) - self.conv.kernel_size[0]) // self.conv.stride[0] + 1
        return self.out(hidden).log_softmax(-1), frames


class RfModel(rf.Module):
    def __init__(self, *, letters=12, **_):
        self.embed = rf.Embedding(Dim(letters, name="letters"), Dim(8, name="labels"))
        self.norm = rf.BatchNorm(self.embed.out_dim)

    def __call__(self, data):
        return self.norm(self.embed(rf.set_sparse_dim(data, self.embed.in_dim))).raw_tensor, lengths(data)


def lengths(tensor):
    return tensor.dims[1].dyn_size_ext.raw_tensor


def ctc_step(*, model, extern_data, blank=0, also="", **_):
    data, targets, run = extern_data["data"], extern_data["phonemes"], rf.get_run_ctx()
    scores, frames = model(data)
    loss = functional.ctc_loss(scores.transpose(0, 1), targets.raw_tensor, frames, lengths(targets), blank)
    exec(also)
    run.mark_as_loss(loss, "ctc")


def mini_step(*, model, data, run_ctx, key, **_):
    run_ctx.mark_as_loss(model.embed(data[key]).square().sum(), "size", inv_norm_factor=data[f"{key}:size1"].sum())


def framewise_step(*, model, extern_data, transpose=True, **_):
    scores, _ = model(extern_data["data"])
    loss = functional.nll_loss(
        scores.transpose(1, 2) if transpose else scores, extern_data["phonemes"].raw_tensor.long()
    )
    rf.get_run_ctx().mark_as_loss(loss, "ce")


def asserting_step(*, model, extern_data, **_):
    assert (extern_data["phonemes"].raw_tensor[:, 0] == 3).all()


def forward_step(*, model, extern_data, **_):
    best = model(extern_data["data"])[0].argmax(-1)
    rf.get_run_ctx().mark_as_output(best, "best", dims=extern_data["data"].dims[:2])


class Write(ForwardCallbackIface):
    def __init__(self, name="out.txt", key="best", vocabulary=None, references=None, count=None):
        self.name, self.key, self.references, self.count, self.lines = name, key, references, count, []
        if vocabulary:
            open(vocabulary).close()

    def process_seq(self, *, seq_tag, outputs, **_):
        self.lines.append(f"{self.references[seq_tag] if self.references else seq_tag} {outputs[self.key].raw_tensor}")

    def finish(self):
        assert self.count in (None, len(self.lines))
        with open(self.name, "w") as file:
            file.write("\n".join(self.lines))


class Spell(Write):
    def process_seq(self, *, outputs, **_):
        self.lines += [{}[label] for label in outputs["best"].raw_tensor.tolist()]


class Transpose(Write):
    def process_seq(self, *, outputs, **_):
        self.lines.append(outputs["best"].raw_tensor[:, 0])


def shard(files, *, option="seq_ordering"):
    return {"class": "HDFDataset", "files": files, "seq_ordering": "random", option: "random"}
