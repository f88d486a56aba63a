"""The examples' graphs, without running them."""

import json
import subprocess
import sys

import pytest
from setups import REPOSITORY

# Users' finished work is found by these ids. If this test fails, the change makes all of them rerun.
# Each also covers the jobs that it depends on.
RELEASED_IDS = {
    "g2p.experiment": {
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
    },
    "g2p.full": {
        "g2p/full/train": "jobs/returnn/training/ReturnnTrainingJob.h4oLbWFAGe2M",
        "g2p/full/best": "jobs/returnn/training/GetBestPtCheckpointJob.XsvwWJdXNyVV",
        "g2p/full/decode": "jobs/returnn/forward/ReturnnForwardJobV2.uzAJXCIaVasf",
        "g2p/full/score": "g2p/scoring/ScoreJob.Afe2LgHMvQy1",
    },
    "digits.experiment": {
        "digits/train": "jobs/returnn/training/ReturnnTrainingJob.qu4YzXCcVXpS",
        "digits/recognize": "jobs/recognition/ctc/CtcRecognitionJob.EqcoTYMEiUIv",
        "digits/score": "jobs/recognition/error_rate/ErrorRateJob.H4zwcU2luZWH",
    },
    "digits.sweep": {
        "digits/sweep/masked0/train": "jobs/returnn/training/ReturnnTrainingJob.BEF3Zup3Wn55",
        "digits/sweep/masked0/average": "jobs/returnn/training/AverageTorchCheckpointsJob.3RMDifaWmOO8",
        "digits/sweep/masked0/halfway/dev": "jobs/recognition/ctc/CtcRecognitionJob.Z0lRN5EdUmWY",
        "digits/sweep/masked0/averaged/dev": "jobs/recognition/ctc/CtcRecognitionJob.seIU4Ft3luIG",
        "digits/sweep/masked0/averaged/test": "jobs/recognition/ctc/CtcRecognitionJob.k3Rgdilydo1t",
        "digits/sweep/masked3/train": "jobs/returnn/training/ReturnnTrainingJob.9s8D1mU6h4KP",
        "digits/sweep/masked3/average": "jobs/returnn/training/AverageTorchCheckpointsJob.l4EJPvrVoaxi",
        "digits/sweep/masked3/halfway/dev": "jobs/recognition/ctc/CtcRecognitionJob.gpjGv7o6aGp1",
        "digits/sweep/masked3/averaged/dev": "jobs/recognition/ctc/CtcRecognitionJob.6EEgcz5xmBRe",
        "digits/sweep/masked3/averaged/test": "jobs/recognition/ctc/CtcRecognitionJob.KPx2OQPj5pLL",
        "digits/sweep/masked6/train": "jobs/returnn/training/ReturnnTrainingJob.4BinlHNGcGsj",
        "digits/sweep/masked6/average": "jobs/returnn/training/AverageTorchCheckpointsJob.H5KTIh7HsRia",
        "digits/sweep/masked6/halfway/dev": "jobs/recognition/ctc/CtcRecognitionJob.oGexW9T1kH9i",
        "digits/sweep/masked6/averaged/dev": "jobs/recognition/ctc/CtcRecognitionJob.RaHYrgfjy2T1",
        "digits/sweep/masked6/averaged/test": "jobs/recognition/ctc/CtcRecognitionJob.kecb6lT2tMKS",
    },
}

DESCRIBE = """
import importlib, json, sys
from merope import open_workspace
with open_workspace(".") as workspace:
    importlib.import_module(sys.argv[1]).py()
    ids = {alias: name for name, job in workspace.jobs.items() if (alias := job.get_one_alias())}
    print(json.dumps([ids, list(sys.modules)]))
"""


@pytest.mark.parametrize("config", RELEASED_IDS)
def test_the_graph_has_the_released_ids_and_imports_nothing_heavy(config):
    ids, modules = json.loads(subprocess.check_output([sys.executable, "-P", "-c", DESCRIBE, config], cwd=REPOSITORY))
    assert ids == RELEASED_IDS[config]
    assert not {"torch", "numpy", "h5py", "matplotlib"} & set(modules)


def test_the_digits_example_has_at_most_100_lines():
    files = [REPOSITORY / "recipe/digits" / name for name in ("__init__.py", "experiment.py", "model.py")]
    assert sum(len(file.read_text().splitlines()) for file in files) <= 100
