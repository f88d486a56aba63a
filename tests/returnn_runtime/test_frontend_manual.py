"""Which of RETURNN's names are there, what is said of the others, and whether the manual agrees."""

import functools
import re

import pytest
import tree
from setups import REPOSITORY

import returnn.frontend as rf
from returnn.tensor import Dim
from returnn_runtime.config import behavior
from returnn_runtime.supervisor import Failure

MOST_USED = """
build_dict Tensor gather convert_to_tensor where get_run_ctx State constant log_softmax Linear copy_to_device Dim
range_over_dim zeros Module pad dropout Parameter squeeze relu_square concat sparse_to_dense nested cast top_k
reduce_sum pack_padded reduce_argmax audio reduce_max get_default_float_dtype merge_dims cross_entropy
label_smoothed_log_prob_gradient RMSNorm concat_features slice expand_dim encoder build_from_dict
RotaryPosCausalSelfAttention logical_or decoder Sequential replace_dim log softmax ctc_loss shift_right sigmoid
masked_select reduce_all BatchNorm dropout_broadcast_default relu LayerNorm select_backend_torch log_sigmoid
last_frame_position_of_dim Embedding matmul random_uniform LSTM full minimum get_default_device is_executing_eagerly
logical_and exp maximum RelPosSelfAttention stop_gradient stack tanh split scatter set_sparse_dim split_dims
reduce_mean replace_dim_v2 reduce_out scan reduce_logsumexp normalize weight_dropout dot reduce_logmeanexp reshape
swish compare_bc ParameterList
"""
"""The names that make up 95% of the uses of `rf` in i6_experiments."""


def page(name):
    return (REPOSITORY / "docs" / f"{name}.md").read_text()


def section(name, heading):
    return page(name).partition(f"## {heading}\n")[2].partition("\n## ")[0]


def test_the_most_used_names_and_those_in_the_manual_exist():
    table = section("frontend", "Operations").partition("|---|---|")[2]
    listed = re.findall(r"`(?:rf\.)?([\w.]+)`", table)
    assert len(listed) > 60
    for name in [*MOST_USED.split(), *listed]:
        functools.reduce(getattr, name.split("."), rf)


@pytest.mark.parametrize("name", ["frontend", "models"])
def test_the_examples_run(name, monkeypatch):
    monkeypatch.setattr(behavior.BehaviorVersion, "_chosen", behavior.NEWEST)
    [code] = re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)
    exec(code, {})


def test_the_manual_has_every_flag_at_its_version():
    rows = re.findall(r"^\| ([\d, ]+) \|.*\|(?: `(\w+)`)? \|$", section("frontend", "Behavior versions"), re.MULTILINE)
    listed = {(int(version), key or None) for versions, key in rows for version in versions.split(",")}
    assert listed == set(behavior.FLAGS.values())


def report_of(code):
    with pytest.raises((ImportError, AttributeError)) as caught:
        exec(code, {"rf": rf, "Dim": Dim})
    return Failure.of(caught.value).details


def test_what_is_listed_as_missing_is_missing_and_says_so():
    names = re.findall(r"`((?:rf|returnn)\.[\w.]+)`", section("compatibility", "RETURNN"))
    assert len(names) > 30
    for name in names:
        module, _, last = re.sub(r"^rf", "returnn.frontend", name).rpartition(".")
        assert "docs/compatibility.md" in report_of(f"from {module} import {last}"), name


@pytest.mark.parametrize(
    ("code", "hints"),
    [("rf.nothing", 1), ("rf.audio.nothing", 1), ("Dim(3).capacity", 1), ("import returnn_other", 0), ("[].size", 0)],
)
def test_only_returnns_names_point_to_the_compatibility_page(code, hints):
    assert report_of(code).count("docs/compatibility.md") == hints


def test_a_search_maps_its_state_with_the_library_that_returnn_brings():
    dim = Dim(2, name="beam")
    state = rf.State(layer=rf.State(accum=rf.zeros([dim]), axis=dim))
    mapped = tree.map_structure(lambda leaf: leaf + 1, state)
    assert (mapped.layer.accum.raw_tensor.tolist(), mapped.layer.axis) == ([1, 1], dim + 1)
