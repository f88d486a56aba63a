"""The example's graph, without running it."""

import json
import subprocess
import sys

import pytest
from setups import REPOSITORY

# Users' finished work is found by these ids. If this test fails, the change makes all of them rerun.
RELEASED_IDS = {
    "g2p/words": "g2p/data/SplitCmuDictJob.u5BtUh0jdY7P",
    "g2p/hdf/train": "g2p/data/LexiconToHdfJob.cIVblRwQmkCX",
    "g2p/hdf/dev": "g2p/data/LexiconToHdfJob.Y3PgwkDjqCMK",
    "g2p/hdf/test": "g2p/data/LexiconToHdfJob.DcNxBbz7hSYj",
    "g2p/adamw/train": "jobs/returnn/training/ReturnnTrainingJob.vwFsNeOSrPme",
    "g2p/adamw/best": "jobs/returnn/training/GetBestPtCheckpointJob.NWxa3JRcEa8m",
    "g2p/adamw/decode": "jobs/returnn/forward/ReturnnForwardJobV2.TwGk9u9OA4sK",
    "g2p/adamw/score": "g2p/scoring/ScoreJob.8rciiASodLxe",
    "g2p/lion/train": "jobs/returnn/training/ReturnnTrainingJob.DqMpktrMzHmZ",
    "g2p/lion/best": "jobs/returnn/training/GetBestPtCheckpointJob.BizqbXtBH5aR",
    "g2p/lion/decode": "jobs/returnn/forward/ReturnnForwardJobV2.YrOCSL7GZkSn",
    "g2p/lion/score": "g2p/scoring/ScoreJob.RCVbYxyNC7Vq",
    "g2p/plot": "jobs/returnn/plot/PlotScoresJob.XqFQq6DnlnHL",
}

DESCRIBE = """
import json, sys
from merope import open_workspace
with open_workspace(".") as workspace:
    from g2p.experiment import py
    py()
    print(json.dumps([{job.get_one_alias(): name for name, job in workspace.jobs.items()}, list(sys.modules)]))
"""


@pytest.fixture(scope="module")
def loaded():
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", DESCRIBE], cwd=REPOSITORY))


def test_job_ids_are_the_released_ones(loaded):
    assert loaded[0] == RELEASED_IDS


def test_loading_the_graph_imports_nothing_heavy(loaded):
    assert not {"torch", "numpy", "h5py", "matplotlib"} & set(loaded[1])
