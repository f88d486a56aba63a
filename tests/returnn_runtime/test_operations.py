"""What real RETURNN cannot vouch for: operations that it compiles or lacks, mistakes, tracing and imports."""

import itertools
import math
import os
import subprocess
import sys

import pytest
import torch
from kaldialign import edit_distance
from operation_probe import Inputs

import returnn.frontend as rf
from returnn.tensor import Dim, Tensor
from returnn_runtime.config import Config, as_global_config, behavior
from returnn_runtime.upstream import COMPAT_ROOT


@pytest.fixture
def i(one_thread):
    return Inputs()


def sequences(tensor, time):
    rows = tensor.copy_transpose([*tensor.remaining_dims(time), time]).raw_tensor.tolist()
    lengths = time.get_size_tensor().raw_tensor.expand(len(rows))
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def test_edit_distance_equals_kaldis(i):
    first, second, three = i.ragged(9, 0, 4), i.ragged(5, 3, 11), Dim(3)
    for _ in range(20):
        a, b = i.indices(three, i.B, first), i.indices(three, second, i.B)
        pairs = zip(sequences(a, first), sequences(b, second), strict=True)
        expected = [edit_distance([*reference, 9], [*hypothesis, 9])["total"] for reference, hypothesis in pairs]
        assert rf.edit_distance(a, first, b, second).raw_tensor.tolist() == expected


@pytest.mark.parametrize("label_loop", [True, False])
def test_ctc_sums_and_ranks_all_alignments(i, label_loop):
    frames, labels, classes = i.ragged(5, 3, 4), i.ragged(3, 2, 0), Dim(3)
    logits = i.floats(i.B, frames, classes)
    logits.feature_dim = classes
    targets = i.ints([[0, 0, 1], [1, 0, 0], [1, 1, 1]], i.B, labels, sparse_dim=Dim(2))
    arguments = {"logits": logits, "targets": targets, "input_spatial_dim": frames, "targets_spatial_dim": labels}
    arguments |= {"blank_index": 2, "label_loop": label_loop}
    summed, best = (rf.ctc_loss(**arguments, max_approx=approx).raw_tensor for approx in (False, True))
    with torch.inference_mode():
        paths = sequences(rf.ctc_best_path(**arguments), frames)
    expected = []
    for row, (wanted, length) in enumerate(zip(sequences(targets, labels), frames.dyn_size, strict=True)):
        scores = {
            path: logits.raw_tensor[row].log_softmax(-1)[range(length), path].sum()
            for path in itertools.product(range(3), repeat=length)
            if [label for label in ([run for run, _ in itertools.groupby(path)] if label_loop else path) if label != 2]
            == wanted
        }
        assert tuple(paths[row]) == max(scores, key=scores.get)
        expected += [-torch.stack(list(scores.values())).logsumexp(0), -max(scores.values())]
    found, expected = torch.stack([summed, best], 1).flatten(), torch.stack(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), logits.raw_tensor) for loss in (found, expected)))


def test_a_product_over_time_leaves_out_the_padding(i):
    expected = rf.reduce_sum(rf.combine_bc(i.x, "*", i.logits), axis=i.T)
    found = rf.matmul(i.x.copy_masked(math.nan), i.logits, reduce=i.T)
    torch.testing.assert_close(found.raw_tensor, expected.raw_tensor)


@pytest.mark.parametrize("bounds", [(-2, None, 1), (-3, -1, 1), (1, None, 2), (0, -1, 3)])
def test_slices_are_pythons_on_each_sequence(i, bounds):
    part, dim = rf.slice(i.path, axis=i.T, **dict(zip(["start", "end", "step"], bounds, strict=True)))
    assert sequences(part, dim) == [row[slice(*bounds)] for row in sequences(i.path, i.T)]


def test_nothing_selected_is_scattered_back(i):
    nothing = i.path > 9
    for dims in [i.T], [i.B, i.T]:
        part, dim = rf.masked_select(i.x, mask=nothing, dims=dims)
        assert torch.equal(rf.masked_scatter(part, i.x, mask=nothing, dims=dims, in_dim=dim).raw_tensor, i.x.raw_tensor)


MISTAKES = {
    "allow_broadcast_all_sources=True": lambda i: rf.where(i.mask, i.row, 0.0),
    "is not among the dimensions": lambda i: rf.softmax(i.x, axis=i.V),
    "does not fit the dimensions": lambda i: rf.reduce_sum(i.floats(i.T), axis=i.T),
    "has no sizes": lambda i: rf.range_over_dim(Dim(None, name="time")),
    "it is a template": lambda i: i.x.copy_template() * 2,
    "Use rf.convert_to_tensor": lambda i: i.x * i.x.raw_tensor,
    "their sizes differ": lambda i: rf.replace_dim(i.x, in_dim=i.F, out_dim=i.V),
    "does not fit an axis of size 12": lambda i: rf.merge_dims(i.row, dims=[i.B, i.F], out_dim=i.V),
    "allow_broadcast=True": lambda i: rf.concat_features(i.x, i.row),
    "cannot put": lambda i: rf.pad(i.x, axes=[i.T], padding=[(0, 1)], mode="reflect", handle_dynamic_dims=True),
    "must be a single bool": lambda i: rf.cond(i.mask, list, list),
    "below 1": lambda i: rf.dropout(i.x, 1.0),
    "the same structure": lambda i: rf.nested.where_nested([i.x], [i.x, i.x], condition=i.mask),
    "not all are positive": lambda i: rf.assert_(i.x > 0, "not all are positive"),
    "docs/compatibility.md says": lambda i: rf.no_such_operation,
    "rf.Unheard is not part": lambda i: rf.build_from_dict({"class": "rf.Unheard"}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(i, message):
    with pytest.raises(Exception, match=message):
        MISTAKES[message](i)


@pytest.mark.parametrize("flag", behavior.FLAGS)
def test_a_flag_changes_at_its_version_and_its_key_overrides_that(flag):
    since, key = behavior.FLAGS[flag]

    def is_on(**values):
        with as_global_config(Config(values)):
            return behavior.is_on(flag)

    old, new = is_on(behavior_version=since - 1), is_on(behavior_version=since)
    assert is_on() == old != new == is_on(behavior_version=behavior.NEWEST)
    if key:
        assert is_on(behavior_version=since, **{key: old}) == old
        assert is_on(behavior_version=since - 1, **{key: new}) == new


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_trace_holds_for_other_sizes(one_thread):
    def model(raw, lengths):
        batch, feature = Dim(rf.convert_to_tensor(torch.ones_like(lengths).sum())), Dim(4)
        time = Dim(Tensor("lengths", [batch], "int32", raw_tensor=lengths))
        x = Tensor("x", [batch, time, feature], "float32", raw_tensor=raw, feature_dim=feature)
        x, (time,) = rf.pad(x, axes=[time], padding=[(1, 2)], value=1.0, handle_dynamic_dims=True)
        x = rf.softmax(rf.reverse_sequence(rf.shift_right(x, axis=time, pad_value=0), axis=time), axis=time)
        x, time = rf.window(x + rf.ones([time, batch]), spatial_dim=time, window_dim=(window := Dim(3)), stride=2)
        x, stacked = rf.merge_dims(x, dims=[window, feature])
        x = rf.matmul(rf.split_dims(x, axis=stacked, dims=[window, feature]), rf.reduce_mean(x, axis=time), reduce=[])
        return rf.pack_padded(x, dims=[batch, time])[0].raw_tensor

    traced = torch.jit.trace(model, (torch.randn(2, 5, 4), torch.tensor([5, 2], dtype=torch.int32)), check_trace=False)
    other = torch.randn(3, 8, 4), torch.tensor([4, 8, 1], dtype=torch.int32)
    torch.testing.assert_close(traced(*other), model(*other))


def test_rf_and_numpy_tensors_need_no_torch_and_submodules_hide_no_function():
    script = """
import importlib, pkgutil, sys
import returnn.frontend as rf
import numpy as np
from returnn.tensor import Dim, Tensor
before = {name: value for name, value in vars(rf).items() if callable(value)}
for module in pkgutil.walk_packages(rf.__path__, "returnn.frontend."):
    importlib.import_module(module.name)
assert all(getattr(rf, name) is value for name, value in before.items())
assert rf.build_dict(rf.relu_square) == {"class": "rf.relu_square"} and (2 * Dim(3)).dimension == 6
batch = Dim(2)
time = Dim(Tensor("sizes", [batch], "int32", raw_tensor=np.int32([2, 1])))
x = Tensor("x", [batch, time], "float64", raw_tensor=np.ones((2, 2)))
assert (2 * x + x).copy_masked(0).copy_transpose([time, batch]).raw_tensor.tolist() == [[3, 3], [3, 0]]
assert (time + 1).get_mask().raw_tensor.sum() == 5
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": COMPAT_ROOT}, check=True)
