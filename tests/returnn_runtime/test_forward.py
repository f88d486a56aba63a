"""Losses and outputs with padding, and the forward task."""

import argparse

import numpy as np
import pytest
import torch
from tiny_setup import run_here

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.frontend import RunCtx, convert_to_tensor
from returnn_runtime.tensor import Dim, batch_dim

ANNOUNCED = """
task = "forward"
model_outputs = {"best": {"dim": 12, "sparse": True}}
def forward_step(*, extern_data, **_):
    assert "phonemes" not in extern_data
    run, letters = rf.get_run_ctx(), extern_data["data"]
    run.expected_outputs["best"].dims[1].dyn_size_ext.raw_tensor = letters.dims[1].dyn_size + %s
    %s
"""
MARK = "run.mark_as_output(letters.raw_tensor, 'best')"


def test_padding_reaches_neither_loss_nor_gradient():
    time = Dim(convert_to_tensor([2, 1], dims=[batch_dim]))
    raw = torch.tensor([[1.0, 2.0], [3.0, torch.nan]], requires_grad=True)
    context = RunCtx(stage="train_step")
    context.mark_as_loss(raw, "a", dims=[time, batch_dim], use_normalized_loss=True, scale=3)
    context.objective().backward()
    assert (context.losses["a"].total, context.losses["a"].count) == (6, 3)
    assert raw.grad.tolist() == [[1, 1], [1, 0]]


def test_a_shortened_dimension_has_no_negative_length():
    time = Dim(convert_to_tensor([7, 2], dims=[batch_dim]))
    assert (time - 4).dyn_size.tolist() == [3, 0]


def test_outputs_take_their_dimensions_from_model_outputs(setup):
    outputs = np.load(run_here(setup(ANNOUNCED % (0, MARK))) / "outputs.npz")
    first_word = np.random.default_rng(99)
    assert outputs["w99-0 best"].tolist() == first_word.integers(0, 12, first_word.integers(4, 20), np.int32).tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (ANNOUNCED % (0, "pass"), "did not mark 'best'"),
        (ANNOUNCED % (0, MARK.replace("best", "other")), "has only"),
        (ANNOUNCED % (0, MARK.replace("raw_tensor", "raw_tensor.long()")), "int64.*announces.*int32"),
        (ANNOUNCED % (1, MARK), "but a length of"),
        ("def forward_step(**_): rf.get_run_ctx().mark_as_output(torch.zeros(99), 'x')", "needs a batch_dim"),
        ("def forward_step(**_): rf.get_run_ctx().mark_as_output(torch.zeros(()), 'x')", "needs a batch_dim"),
        ("max_seq_length = 5", "allow_skipping_seqs_in_forward"),
        ("load = 'absent.pt'", "no such file"),
    ],
    ids=range(8),
)
def test_a_wrong_forward_run_never_finishes_its_callback(setup, changes, message):
    folder = setup(changes)
    with pytest.raises(ConfigError, match=message):
        run_here(folder, task="forward")
    assert not (folder / "outputs.npz").exists()


def test_a_checkpoint_must_be_complete_and_hold_only_data_unless_trusted(setup):
    folder = run_here(setup(), task="initialize_model", model="good")
    state = torch.load(folder / "good.pt")["model"]
    torch.save({"model": state, "arguments": argparse.Namespace()}, folder / "objects.pt")
    torch.save({name: value for name, value in state.items() if name != "out.bias"}, folder / "partial.pt")
    for name, message in [("objects", "torch_load_weights_only"), ("partial", r"lacks .*out\.bias")]:
        with pytest.raises(DataError, match=message):
            run_here(folder, task="forward", load=name)
    assert (run_here(folder, task="forward", load="objects", torch_load_weights_only=False) / "outputs.npz").exists()
