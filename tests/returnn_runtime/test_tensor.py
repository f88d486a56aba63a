"""Dim, Tensor and CachedFile: behaviour, hashes and pickles."""

import base64
import copy
import json
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import returnn.frontend as rf
from returnn_runtime.config import Config, as_global_config
from returnn_runtime.file_cache import CachedFile
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from sisyphus import tk
from sisyphus.hash import short_hash, sis_hash_helper

NAMES = {"rf": rf, "Dim": Dim, "Tensor": Tensor, "batch_dim": batch_dim, "CachedFile": CachedFile, "Path": tk.Path}
VECTORS = json.loads((Path(__file__).parents[1] / "vectors/returnn_hashes.json").read_text())["vectors"]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["expr"])
def test_recorded_hashes_hold_for_copies_and_pickles_too(vector):
    value = eval(vector["expr"], dict(NAMES))
    assert sis_hash_helper(value).decode() == vector["encoded"]
    for twin in (value, copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert short_hash(twin) == vector["short_hash"]


def test_further_hashes_equal_returnns(ask_returnn):
    expressions = [
        "(Dim, Tensor, TensorDict)",
        "Tensor('x', dim=80)",
        "Tensor('x', dim=80, sparse=True, available_for_inference=False)",
        "Tensor('x', shape=(None, 3, 4), dtype='int16')",
        "Tensor('x', shape=(), dim=3, sparse=True)",
        "Tensor('x', dim=5, time_dim_axis=None)",
        "Tensor('x', dim_tags=[batch_dim, Dim(None), Dim(3)])",
        "Tensor('x', [batch_dim, (f := Dim(3))], 'float32', feature_dim=f)",
        "Dim(None, name='t') + 1",
        "2 * Dim(3, name='f', kind=Dim.Types.Feature) + Dim(4, name='g')",
        "Dim(5, name='f') - 1",
        "TensorDict({'x': Tensor('x', dim=3)})",
    ]
    theirs = ask_returnn([["encoded", expression] for expression in expressions])
    assert [sis_hash_helper(eval(e, NAMES | {"TensorDict": TensorDict})).decode() for e in expressions] == theirs


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickles_keep_identities_and_use_returnns_names(protocol):
    time = Dim(None, name="time", kind=Dim.Types.Spatial)
    pickled = pickle.dumps([Tensor(name, [batch_dim, time], "int32") for name in "ab"], protocol)
    a, b = pickle.loads(pickled)
    assert a.dims[0] is batch_dim
    assert a.dims[1] is b.dims[1]
    assert a.dims[1].kind is Dim.Types.Spatial
    assert b"returnn_runtime" not in pickled
    assert copy.deepcopy(a).dims == a.dims


def test_dimensions_are_equal_by_identity_or_by_derivation():
    a, b = Dim(3, name="a"), Dim(3, name="a")
    assert a != b
    assert len({a + 1, a + 1, b + 1}) == 2


def test_a_derived_dimension_follows_the_sizes_of_each_batch():
    time = Dim(None, name="time")
    longer = time * 2 + 1
    for sizes in ([1, 4], [7]):
        time.dyn_size_ext = Tensor("sizes", [batch_dim], "int32", raw_tensor=np.int32(sizes))
        assert longer.dyn_size.tolist() == [2 * size + 1 for size in sizes]


@pytest.mark.parametrize("raw", [np.zeros((2, 4), "float32"), np.zeros(3, "float32"), np.zeros((2, 3), "int32")])
def test_a_raw_tensor_must_fit(raw):
    with pytest.raises(ValueError, match="cannot hold"):
        Tensor("x", [batch_dim, Dim(3)], "float32", raw_tensor=raw)


STORED_BY_THE_FIRST_RELEASE = (
    "gASVWAEAAAAAAACMFXJldHVybm4udGVuc29yLnRlbnNvcpSMBlRlbnNvcpSTlCmBlH2UKIwEbmFtZZSMAXiUjAd2ZXJzaW9ulEsBjApzcGFyc2Vf"
    "ZGltlE6MBWR0eXBllIwHZmxvYXQzMpSMBGRpbXOUKIwScmV0dXJubi50ZW5zb3IuZGltlIwJYmF0Y2hfZGltlJOUaAyMA0RpbZSTlCmBlH2UKIwJ"
    "ZGltZW5zaW9ulE5oBYwBdJSMBGtpbmSUTowGX3NpemVzlE6MCF9mb3JtdWxhlE51YmgQKYGUfZQoaBNOaAWMA3QtMZRoFWgMjBFEaW0uVHlwZXMu"
    "U3BhdGlhbJSTlGgWTmgXaBGMAS2USwGHlHViaBApgZR9lChoE0sDaAVOaBVOaBZOaBdOdWJ0lIwFX2F4ZXOUfZSMF2F2YWlsYWJsZV9mb3JfaW5m"
    "ZXJlbmNllImMBF9yYXeUTnViLg=="
)


def test_a_pickle_of_the_first_release_opens():
    stored = pickle.loads(base64.b64decode(STORED_BY_THE_FIRST_RELEASE))
    batch, time, shorter, feature = stored.dims
    assert (batch, shorter, stored.feature_dim) == (batch_dim, time - 1, feature)
    fresh = Tensor("x", dim_tags=stored.dims, available_for_inference=False)
    assert stored.get_kwargs() == fresh.get_kwargs()


def ragged(*lengths):
    return Dim(Tensor("sizes", [batch_dim], "int32", raw_tensor=np.int32(lengths)))


STEPS = st.sampled_from([operator.add, operator.mul, operator.floordiv, "ceildiv_right", "prepend", "double"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(STEPS, st.integers(1, 4)), max_size=6))
def test_simplified_formulas_keep_their_sizes_and_their_identity(steps):
    def derive(value):
        for step, number in steps:
            if step == "ceildiv_right":
                value = value.ceildiv_right(number) if isinstance(value, Dim) else -(-value // number)
            else:
                value = (
                    number + value if step == "prepend" else value + value if step == "double" else step(value, number)
                )
        return value

    time = ragged(0, 1, 7, 12)
    assert derive(time).dyn_size.tolist() == derive(time.dyn_size).tolist()
    stored_time, stored = pickle.loads(pickle.dumps((time, derive(time))))
    assert {stored} == {derive(stored_time)} != {derive(time)}


def test_a_dimension_may_grow_for_thousands_of_steps():
    history, chunk = ragged(0, 1), ragged(1, 2)
    for _ in range(2000):
        history = history + chunk + 1
    assert history.dyn_size.tolist() == [4000, 6001]


def test_masks_follow_the_sizes_of_each_batch():
    time = ragged(1, 2)
    longer = time + 1
    assert longer.get_mask().raw_tensor.tolist() == [[1, 1, 0], [1, 1, 1]]
    time.dyn_size_ext.raw_tensor = np.int32([2, 0])
    assert longer.get_mask().raw_tensor.tolist() == [[1, 1, 1], [1, 0, 0]]
    time.reset_eager()
    with pytest.raises(ValueError, match="has no sizes"):
        longer.get_mask()


def test_an_announced_dimension_is_declared_the_same_as_that_of_each_batch():
    announced = Dim(None, name="announced")
    for lengths in [3, 1], [5]:
        announced.reset_eager()
        (found := ragged(*lengths)).declare_same_as(announced)
        assert announced == found
        assert announced.dyn_size.tolist() == lengths
    with pytest.raises(ValueError, match="sizes differ"):
        Dim(2).declare_same_as(Dim(3))


def test_equal_dimensions_need_a_priority():
    side = Dim(2)
    square = Tensor("w", [side, side.copy(match_priority=1)], "int32", raw_tensor=np.int32([[1, 2], [3, 4]]))
    assert square.get_axis_from_description(side) == 1
    assert square.copy_transpose(square.dims[::-1]).raw_tensor.tolist() == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match="ambiguous"):
        Tensor("w", [side, side], "int32").get_axis_from_description(side)


def test_padding_is_left_out_on_numpy_too():
    time = ragged(1, 2)
    x = Tensor("x", [batch_dim, time], "float32", raw_tensor=np.float32([[1, np.nan], [2, 3]]))
    assert (2 * x).copy_masked(0).raw_tensor.tolist() == [[2, 0], [4, 6]]
    assert rf.reduce_mean(x, axis=time).raw_tensor.tolist() == [1, 2.5]


def test_a_tensor_has_a_truth_value_only_before_version_22():
    x = Tensor("x", [], "bool", raw_tensor=np.array(False))
    with as_global_config(Config({"behavior_version": 21})):
        assert bool(x)
    with as_global_config(Config({"behavior_version": 22})), pytest.raises(TypeError, match="no truth value"):
        bool(x)
