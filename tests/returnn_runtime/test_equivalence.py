"""`verify_equivalence` passes right ports and catches wrong ones."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import returnn.frontend as rf
from returnn.tensor import Dim, Tensor, batch_dim
from returnn_runtime.equivalence import NotEquivalent, verify_equivalence

WIDTH, CLASSES = Dim(6, name="width"), Dim(4, name="classes")
MAPPING = {"out": "head.1", "norm": "head.0"}


class Original(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.conv = nn.Linear(6, 6), nn.Conv1d(6, 6, 3, padding=1)
        self.lstm, self.dropout = nn.LSTM(6, 6, batch_first=True), nn.Dropout(0.2)
        self.head = nn.Sequential(nn.LayerNorm(6, eps=1e-6), nn.Linear(6, 4))
        nn.init.normal_(self.head[0].weight)

    def forward(self, x, lengths):
        x = self.dropout(self.mix(x + 0.1 * torch.randn_like(x)))
        x = x * (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
        x = self.lstm(self.conv(x.transpose(1, 2)).transpose(1, 2))[0]
        return self.head(x + torch.randint(3, (len(x), 1, 1))).log_softmax(-1)


class Port(rf.Module):
    rate, spread, top = 0.2, 0.1, 3

    def __init__(self, width=WIDTH):
        self.width, self.mix, self.lstm = width, rf.Linear(width, width), rf.LSTM(width, width)
        self.conv = rf.Conv1d(width, width, 3, padding="same")
        self.norm, self.out = rf.LayerNorm(width), rf.Linear(width, CLASSES)

    def __call__(self, x, *, time):
        batch = x.dims[0]
        x = self.drop(self.mix(x + rf.random_normal(x.dims, stddev=self.spread)))
        x, _ = self.conv(self.mask(x, time), in_spatial_dim=time)
        x, _ = self.lstm(x, spatial_dim=time, state=self.lstm.default_initial_state(batch_dims=[batch]))
        shift = rf.cast(rf.random_uniform([batch], minval=0, maxval=self.top, dtype="int32"), "float32")
        return rf.log_softmax(self.out(self.norm(self.between(x + shift))), axis=CLASSES)

    def drop(self, x):
        return rf.dropout(x, self.rate, axis=False)

    def mask(self, x, time):
        return x.copy_masked(0, dims=[time])

    def between(self, x):
        return x


def ragged():
    batch = Dim(3, name="batch")
    time = Dim(rf.convert_to_tensor(torch.tensor([9, 5, 2], dtype=torch.int32), dims=[batch]), name="time")
    raw = torch.randn(3, 9, 6, generator=torch.Generator().manual_seed(0))
    return Tensor("x", [batch, time, WIDTH], "float32", feature_dim=WIDTH, raw_tensor=raw)


def port(**changes):
    model = Port()
    vars(model).update(changes)
    return model


def test_a_right_port_passes_in_both_directions_and_nothing_is_changed():
    original, ported = Original().eval(), port()
    before = copy.deepcopy(original.state_dict()), ported.mix.weight.raw_tensor.clone()
    states = torch.get_rng_state(), np.random.get_state()[1], random.getstate()
    agreement = verify_equivalence(original, ported, ragged(), mapping=MAPPING)
    assert (agreement.parameters, agreement.outputs, agreement.gradients, agreement.draws) == (11, 1, 13, 3)
    assert verify_equivalence(ported, original, ragged(), mapping={b: a for a, b in MAPPING.items()}).draws == 3
    assert verify_equivalence(original, ported, ragged(), mapping=MAPPING, train=False).draws == 2
    torch.testing.assert_close((original.state_dict(), ported.mix.weight.raw_tensor), before, rtol=0, atol=0)
    assert not original.training and original.mix.weight.grad is None
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[2]
    assert (np.random.get_state()[1] == states[1]).all()


@pytest.mark.parametrize(
    ("changes", "message", "module"),
    [
        (
            {"norm": rf.LayerNorm(WIDTH, eps=0.1)},
            "first module that differs is norm .LayerNorm.*agrees is lstm",
            "norm",
        ),
        ({"mask": lambda x, time: x}, "first module that differs is conv", "conv"),
        ({"rate": 0.3}, "last that agrees is mix", "conv"),
        ({"spread": 0.11}, "differs is mix", "mix"),
        ({"top": 30, "between": lambda x: x * x}, "differs is norm", "norm"),
        (
            {"drop": lambda x: rf.dropout(x, 0.2, axis=WIDTH)},
            r"number 2 .*\(6,\).*reference's .*\(3, 9, 6\) in dropout",
            "",
        ),
        ({"between": lambda x: rf.dropout(x, 0.1)}, "number 4 .* missing in the reference", ""),
        ({"between": lambda x: x + 0 * random.random()}, "different amounts from random", None),
        ({"between": lambda x: rf.scaled_gradient(x, 0.5)}, "outputs agree, but the gradient of lstm", "lstm"),
        ({"out": rf.Linear(WIDTH, Dim(5))}, r"out.weight has the shape \(6, 5\)", "out"),
        ({"extra": rf.Linear(WIDTH, WIDTH)}, "has no extra.weight", "extra"),
    ],
)
def test_a_wrong_port_is_caught_and_located(changes, message, module):
    with pytest.raises(NotEquivalent, match=message) as caught:
        verify_equivalence(Original(), port(**changes), ragged(), mapping=MAPPING)
    assert caught.value.module == module
    assert verify_equivalence(Original(), port(), ragged(), mapping=MAPPING).draws == 3  # nothing is left over


class Calling(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(modules)

    def forward(self, x):
        return self.function(x, **self.parts)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x[torch.randperm(3)],
        lambda x: x + torch.empty(6).exponential_(2) + torch.normal(x, 0.5) + torch.empty(6).random_(2, 9),
        lambda x: x * torch.bernoulli(x.sigmoid().detach()) + torch.multinomial(torch.arange(9.0), 6),
        lambda x: torch.native_dropout(x, 0.5, True)[0],
        lambda x: nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.3),
        lambda x: (
            x
            + np.random.rand()
            + torch.rand(6, generator=torch.Generator().manual_seed(random.SystemRandom().randrange(99)))
        ),
    ],
)
def test_each_kind_of_draw_is_replayed_and_must_be_used(draw):
    assert verify_equivalence(Calling(draw), Calling(draw), ragged()).difference == 0
    with pytest.raises(NotEquivalent, match="makes 0 random draws, and leaves"):
        verify_equivalence(Calling(draw), Calling(lambda x: x), ragged())


def test_draws_that_cannot_be_compared():
    with pytest.raises(NotEquivalent, match=r"shape \(4, 3\).*shape \(3, 4\)"):
        verify_equivalence(*(Calling(lambda x, s=s: x + torch.rand(s).sum()) for s in [(3, 4), (4, 3)]), ragged())
    with pytest.raises(NotEquivalent, match="poisson cannot be recorded"):
        verify_equivalence(*[Calling(lambda x: x + torch.poisson(torch.ones(6)))] * 2, ragged())


def test_specaugment():
    def augmenting(most):
        return rf.Functional(
            lambda x: rf.audio.specaugment(x, spatial_dim=x.dims[1], max_consecutive_spatial_dims=most)
        )

    assert verify_equivalence(augmenting(4), augmenting(4), [ragged()]).draws > 2
    with pytest.raises(NotEquivalent):
        verify_equivalence(augmenting(4), augmenting(2), [ragged()])


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_refactoring_that_joins_matrices_and_checkpoints(reentrant):
    def joined(x, ab):
        return checkpoint(
            lambda x: torch.dropout(torch.mul(*ab(x).chunk(2, -1)), 0.5, True), x, use_reentrant=reentrant
        )

    apart = Calling(lambda x, a, b: torch.dropout(a(x) * b(x), 0.5, True), a=nn.Linear(6, 2), b=nn.Linear(6, 2))
    mapping = {
        f"parts.ab.{name}": lambda old, name=name: torch.cat([old[f"parts.a.{name}"], old[f"parts.b.{name}"]])
        for name in ("weight", "bias")
    }
    assert verify_equivalence(apart, Calling(joined, ab=nn.Linear(6, 4)), ragged(), mapping=mapping).gradients == 5


def test_padding_is_left_out_but_nan_ties_and_frozen_parameters_are_not():
    x = ragged()
    is_padding = (torch.arange(9) >= x.dims[1].dyn_size[:, None])[..., None]
    verify_equivalence(Calling(lambda x: x), Calling(lambda x: x.masked_fill(is_padding, torch.nan)), x)
    with pytest.raises(NotEquivalent, match="nan"):
        verify_equivalence(*[Calling(torch.log)] * 2, x)
    with pytest.raises(NotEquivalent, match="returns 0 tensors"):
        verify_equivalence(*[Calling(lambda x: None)] * 2, x)
    shared, frozen = nn.Linear(6, 6), nn.Linear(6, 6).requires_grad_(False)
    with pytest.raises(NotEquivalent, match="Tie them"):
        verify_equivalence(nn.Sequential(shared, shared), nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6)), x)
    with pytest.raises(NotEquivalent, match="gradient of weight"):
        verify_equivalence(shared, frozen, x)
    with pytest.raises(NotEquivalent, match="trains weight"):
        verify_equivalence(frozen, shared, x)


CONFIG = """
import returnn.frontend as rf
from returnn.tensor import Dim, batch_dim
width = Dim(6)
extern_data = {{"x": {{"dims": [batch_dim, Dim(None), width], "dtype": "float32"}}}}
def get_model(**_):
    return rf.Sequential(rf.Linear(width, Dim(4)), lambda x: rf.dropout(x, {}, axis=False))
"""


def test_a_candidate_that_a_config_builds_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.setattr(batch_dim, "dyn_size_ext", rf.convert_to_tensor(7))  # as an earlier training leaves it
    original, config = nn.Sequential(nn.Linear(6, 4), nn.Dropout(0.5)), tmp_path / "returnn.config"
    config.write_text(CONFIG.format(0.5))
    assert verify_equivalence(original, config, ragged()).draws == 1
    config.write_text(CONFIG.format(0.4))
    with pytest.raises(NotEquivalent, match="differs is 1") as caught:
        verify_equivalence(original, config, ragged())
    assert caught.value.module == "1"
    config.write_text("import tiny_setup")  # which only this process can find
    with pytest.raises(NotEquivalent, match="No module named 'tiny_setup'"):
        verify_equivalence(original, config, ragged())
