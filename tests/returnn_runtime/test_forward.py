"""Losses and outputs with padding, and the forward task."""

import argparse
import os
import pickle
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
from tiny_setup import run_here

from returnn_runtime.engine.outputs import per_sequence
from returnn_runtime.errors import ConfigError, DataError, UserError
from returnn_runtime.formats.torch_file import load_torch_file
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


def test_bfloat16_becomes_float32_and_a_dimension_may_stand_twice():
    time = Dim(convert_to_tensor([1, 0, 2], dims=[batch_dim]))
    output = convert_to_tensor(torch.arange(12).reshape(2, 3, 2).bfloat16(), dims=[time, batch_dim, time])
    pieces = per_sequence(output, 3)
    assert [piece.raw_tensor.tolist() for piece in pieces] == [[[0]], [], [[4, 5], [10, 11]]]
    assert pieces[0].dtype == pieces[0].raw_tensor.dtype == "float32"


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
        (ANNOUNCED % (0, f"run.expected_outputs.reset_content(); {MARK}"), "lacks the lengths"),
        ("model_outputs = 'best'", "must be a dict that describes"),
        ("max_seq_length = 5", "allow_skipping_seqs_in_forward"),
        ("load = 'absent.pt'", "no such file"),
    ],
    ids=range(10),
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


def test_numpys_numbers_are_read_as_plain_ones_and_its_other_values_are_refused(tmp_path):
    torch.save({"rates": [np.float64(0.1), np.float32(0.5), np.int64(3)]}, tmp_path / "file.pt")
    assert repr(load_torch_file(tmp_path / "file.pt")) == "{'rates': [0.1, 0.5, 3]}"
    for other in np.str_("text"), np.dtype(object), np.zeros(2):
        torch.save({"other": other}, tmp_path / "file.pt")
        with pytest.raises(DataError, match="torch_load_weights_only"):
            load_torch_file(tmp_path / "file.pt")


def test_a_callback_that_fails_is_neither_retried_nor_finished(setup):
    changes = """
    class forward_callback(Collect):
        def process_seq(self, *, seq_tag, outputs):
            calls.append(pickle.loads(pickle.dumps(outputs))["best"].dims[0].get_dim_value())
            raise MemoryError
    """
    calls, folder = [], setup(changes)
    with pytest.raises(MemoryError):
        run_here(folder, task="forward", forward_auto_split_batch_on_oom=True, calls=calls, pickle=pickle)
    assert calls == [9]
    assert not (folder / "outputs.npz").exists()


GREEDY = """
task, forward_auto_split_batch_on_oom = "forward", True
def forward_step(*, extern_data, **_):
    letters = extern_data["data"]
    letters.raw_tensor += 1
    allocate(extern_data["seq_tag"].raw_tensor.tolist())
    rf.get_run_ctx().mark_as_output(letters, "best")
"""
ABSURD = 1 << 50


def fail_as_a_gpu_does():
    raise torch.OutOfMemoryError("no room")


def listed_outputs(folder):
    return [(key, array.tolist()) for key, array in np.load(folder / "outputs.npz").items()]


@pytest.mark.parametrize(
    "fail", [lambda: torch.empty(ABSURD, dtype=torch.uint8), lambda: bytearray(ABSURD), fail_as_a_gpu_does]
)
def test_split_batches_give_each_sequence_once_in_order_from_unspoilt_inputs(setup, fail):
    whole = run_here(setup(GREEDY, "whole"), allocate=len, forward_auto_split_batch_on_oom=False)
    split = run_here(setup(GREEDY), allocate=lambda tags: len(tags) > 2 and fail())
    assert listed_outputs(split) == listed_outputs(whole)


def test_a_sequence_too_large_is_named_and_other_errors_are_not_retried(setup):
    folder, tries = setup(GREEDY), []
    with pytest.raises(UserError, match=r"'w99-7', with the lengths \{'data': \d+\}, does not fit"):
        run_here(folder, allocate=lambda tags: "w99-7" in tags and torch.empty(ABSURD))
    with pytest.raises(RuntimeError, match="negative dimension"):
        run_here(folder, allocate=lambda tags: tries.append(tags) or torch.empty(-1))
    with pytest.raises(RuntimeError, match="can't allocate memory"):
        run_here(folder, allocate=lambda tags: torch.empty(ABSURD), forward_auto_split_batch_on_oom=False)
    assert len(tries) == 1
    assert not (folder / "outputs.npz").exists()


def test_the_memory_of_a_failed_attempt_is_free_for_the_next(setup):
    """There is room for 3.5 sequences. A failed attempt holds three, in a cycle, and only a collection frees that."""
    changes = """
    import gc, resource, psutil
    def limit(**_):
        gc.disable()
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (7 << 27), -1))
    load_model_post_hooks, max_seqs, batch_size, data_workers = [limit], 13, None, 0
    def allocate(tags):
        print("trying", len(tags))
        held = []
        held.append(held)
        for _ in tags:
            held.append(torch.empty(1 << 28, dtype=torch.uint8))
        held.clear()
    """
    folder = setup(GREEDY + textwrap.dedent(changes))
    command = [sys.executable, "-m", "returnn_runtime", "returnn.config", "++use_train_proc_manager", "False"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True, timeout=120)
    sizes = [int(size) for size in re.findall(r"trying (\d+)", printed)]
    assert sizes == [13, 7, 4, 2, 2, 3, 6, 3, 3, 12, 6, 3, 3, 6, 3, 3]
    assert listed_outputs(folder) == listed_outputs(run_here(setup(GREEDY, "whole"), allocate=len))
