"""The frontend's modules beside real RETURNN's: initial values, results, gradients and running statistics."""

import pickle

import numpy as np
import pytest
from module_cases import CASES
from module_probe import observe
from tiny_setup import run_oracle

pytestmark = pytest.mark.xdist_group("modules")


@pytest.fixture(scope="module")
def on_returnn(real_returnn, tmp_path_factory):
    file = tmp_path_factory.mktemp("modules") / "seen.pickle"
    run_oracle(real_returnn, file, script="module_probe.py")
    return pickle.loads(file.read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_module_does_what_returnns_does(on_returnn, one_thread, name):
    ours, theirs = observe(*CASES[name]), on_returnn[name]
    assert list(ours) == list(theirs)
    for key, expected in theirs.items():
        if isinstance(expected, np.ndarray):
            noise = 1e-7 if key.startswith("initial") else 3e-5 * max(1, np.abs(expected).max(initial=0))
            np.testing.assert_allclose(
                ours[key], expected, rtol=0, atol=noise, equal_nan=False, strict=True, err_msg=key
            )
        else:
            assert ours[key] == expected, key
