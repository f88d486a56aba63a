"""One config with every kind of value, under both managers and on both runtimes."""

import os
import shutil
import subprocess
import sys

import pytest
from setups import Setup
from tiny_setup import SUPPORT, scores_of, write_words

pytestmark = pytest.mark.xdist_group("any_value")

CONFIG = "recipe/any_value_recipe.py"
FOUND = "Found Order.RANDOM 2.5 8 2.0 torch.float16 time in epoch 1"
# Under any Python version and hash seed, and in any folder. The forms of closures, arrays and cycles are part of it.
JOB_ID = "jobs/returnn/training/ReturnnTrainingJob.J53Qh7b1tkYT"

WITHOUT_MANAGER = """
import sys

def refuse(event, arguments):
    if event == "import":
        assert arguments[0].partition(".")[0] not in ("sisyphus", "merope", "jobs", "serialization"), arguments[0]

sys.addaudithook(refuse)
"""


def new_setup(folder):
    setup = Setup(folder)
    for name in ("any_value_recipe", "any_value_parts", "checked_model"):
        setup.write(f"recipe/{name}.py", (SUPPORT / f"{name}.py").read_text())
    write_words(setup / "train0.hdf", 30, 0)
    return setup


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    setup = new_setup(tmp_path_factory.mktemp("any value"))
    setup.settings()
    assert "1 ok" in setup.merope("check", CONFIG)
    setup.merope("run", CONFIG)
    return setup


def test_under_merope(finished):
    assert JOB_ID in finished.finished_jobs()
    assert FOUND in finished.read("alias/train/log.run.1")
    assert len(list((finished / "cache").rglob("train0.hdf"))) == 1


def test_under_sisyphus(finished, sisyphus_checkout, tmp_path):
    setup = new_setup(tmp_path / "other")
    setup.sis(sisyphus_checkout, CONFIG, timeout=300)
    assert setup.finished_jobs() == finished.finished_jobs()
    assert scores_of(setup / "alias/train/output") == scores_of(finished / "alias/train/output")


def test_on_returnn_with_its_loader_process_and_no_manager(finished, real_returnn, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_MANAGER)
    environment = {"PYTHONPATH": f"{real_returnn}:{tmp_path}", "PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"}
    config = shutil.copy(finished / "alias/train/output/returnn.config", tmp_path)
    command = [sys.executable, "-m", "returnn", config, "++model", "./epoch", "++use_train_proc_manager", "False"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0 and FOUND in done.stdout, done.stdout[-4000:] + done.stderr[-4000:]
    assert scores_of(tmp_path)[1] == pytest.approx(scores_of(finished / "alias/train/output")[1], rel=1e-4)
