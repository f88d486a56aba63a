"""Dim, Tensor and CachedFile: behaviour, hashes and pickles."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from returnn_runtime.file_cache import CachedFile
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim
from sisyphus import tk
from sisyphus.hash import short_hash, sis_hash_helper

NAMES = {"Dim": Dim, "Tensor": Tensor, "batch_dim": batch_dim, "CachedFile": CachedFile, "Path": tk.Path}
VECTORS = json.loads((Path(__file__).parents[1] / "vectors/returnn_hashes.json").read_text())["vectors"]


@pytest.mark.parametrize("vector", [v for v in VECTORS if "rf." not in v["expr"]], ids=lambda vector: vector["expr"])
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
