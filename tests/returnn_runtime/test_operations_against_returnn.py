"""The frontend's operations beside real RETURNN's: dimensions and their order, types, values and gradients."""

import pickle

import numpy as np
import pytest
import torch
from operation_cases import CASES, NEED_COMPILED_RETURNN
from operation_probe import observe
from tiny_setup import run_oracle

pytestmark = pytest.mark.xdist_group("operations")


@pytest.fixture(scope="module")
def on_returnn(real_returnn, tmp_path_factory):
    file = tmp_path_factory.mktemp("operations") / "seen.pickle"
    run_oracle(real_returnn, file, script="operation_probe.py")
    return pickle.loads(file.read_bytes())


def differences(ours, theirs, where):
    if isinstance(theirs, dict) and isinstance(ours, dict) and ours.keys() == theirs.keys():
        for key in theirs:
            yield from differences(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray) or isinstance(ours, np.ndarray):
        if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, rtol=1e-5, atol=1e-5):
            yield f"{where}: values of shape {np.shape(ours)} differ from RETURNN's of shape {np.shape(theirs)}"
    elif ours != theirs:
        yield f"{where}: {ours}, but RETURNN has {theirs}"


@pytest.mark.parametrize("name", CASES)
def test_operations_do_what_returnns_do(on_returnn, one_thread, name):
    function, version = CASES[name]
    if function.__name__ in NEED_COMPILED_RETURNN and not on_returnn["is compiled"]:
        pytest.skip("RETURNN could not compile its operators")
    assert isinstance(on_returnn[name], dict), on_returnn[name]
    found = list(differences(observe(function, version), on_returnn[name], ""))
    assert not found, "\n".join(found)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", CASES)
def test_operations_give_the_same_on_a_gpu(name):
    on_gpu = observe(*CASES[name], "cuda")
    if name.startswith(("draws", "dropouts")):  # the GPU has another generator
        return
    found = list(differences(on_gpu, observe(*CASES[name]), ""))
    assert not found, "\n".join(found)
