"""The whole chain: Slurm, worker, launcher, supervisors, ranks, and back through the manager."""

import os
import sys

import pytest
from ranks import finish, start
from slurm_cluster import obstacle
from tiny_setup import SUPPORT, parameters_of, scores_of


def test_a_timeout_and_a_requeue_change_no_bit_and_repeat_no_step(tmp_path):
    if (reason := obstacle()) and not os.environ.get("CI"):
        pytest.skip(reason)
    finish(start(tmp_path, sys.executable, SUPPORT / "two_node_training.py", tmp_path), tmp_path)
    disturbed, undisturbed = (tmp_path / "alias" / name / "output" for name in ("disturbed", "undisturbed"))
    assert (parameters_of(disturbed), scores_of(disturbed)) == (parameters_of(undisturbed), scores_of(undisturbed))
    for node in "n1", "n2":
        assert (tmp_path / f"disturbed {node}").read_text() == (tmp_path / f"undisturbed {node}").read_text()
