"""The example, shrunk, through all layers: recipe, manager, worker, supervisor and runtime."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from processes import eventually
from setups import Setup, finish

from returnn_runtime.formats.learning_rates import read_learning_rates

pytestmark = pytest.mark.xdist_group("g2p")  # one run serves them all

SHRUNK = "g2p.experiment.py(5000)"


def new_example(directory):
    Setup(directory).merope("init", ".", "--example", "g2p")
    return Setup(directory)


def scores(path):
    return {
        (epoch, key): score for epoch, data in read_learning_rates(path).items() for key, score in data.scores.items()
    }


def train_by_hand(setup, optimizer, directory, module, *overrides, **environment):
    """The scores that the generated config gives outside the pipeline."""
    config = setup / f"alias/g2p/{optimizer}/train/output/returnn.config"
    command = [sys.executable, "-m", module, config, "++model", directory / "epoch", *overrides]
    done = subprocess.run(
        command,
        cwd=directory,
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return scores(directory / "learning_rates")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A finished run, in which Lion's trainer was killed during its third epoch or soon after."""
    setup = new_example(tmp_path_factory.mktemp("g2p") / "it's a setup")
    manager = setup.start("run", SHRUNK)
    try:
        eventually((setup / "alias/g2p/lion/train/output/models/epoch.002.opt.pt").exists, seconds=200)
        trainer = re.search(r"Trainer started, pid (\d+)", setup.read("alias/g2p/lion/train/work/returnn.log"))
        os.kill(int(trainer[1]), signal.SIGKILL)
        setup.printed = finish(manager, timeout=400)
    finally:
        manager.kill()
        setup.end_workers()
    return setup


def test_results_are_plain_numbers_a_table_and_a_picture(example):
    for optimizer in ("adamw", "lion"):
        per, wer = (float(example.read(f"output/g2p/{optimizer}/{name}")) for name in ("per", "wer"))
        assert 0 < per < wer <= 100
        assert re.search(rf"{optimizer} +\d+ +{per} +{wer}\n", example.printed)
    assert float(example.read("output/g2p/adamw/per")) < 40  # guessing gives about 90
    assert (example / "output/g2p/curves.png").read_bytes().startswith(b"\x89PNG")


def test_no_word_is_in_two_parts(example):
    train, dev, test = (
        {line.split()[0] for line in example.read(f"alias/g2p/words/output/{part}.txt").splitlines()}
        for part in ("train", "dev", "test")
    )
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (4625, 125, 250, 5000)


def test_killed_trainer_was_restarted_and_ends_like_an_unbroken_one(example, tmp_path):
    log = example.read("alias/g2p/lion/train/log.run.1")
    assert log.count("Trainer started") == 2
    assert "Restarting the trainer. Cause: The trainer was killed by SIGKILL" in log
    unbroken = train_by_hand(example, "lion", tmp_path, "returnn_runtime")
    assert scores(example / "alias/g2p/lion/train/output/learning_rates") == unbroken


@pytest.mark.parametrize("optimizer", ["adamw", "lion"])
def test_real_returnn_gets_the_same_scores_from_the_generated_config(example, real_returnn, tmp_path, optimizer):
    # Three epochs, since RETURNN starts a process for each.
    environment = {"PYTHONPATH": str(real_returnn), "PYTHONSAFEPATH": "1"}
    theirs = train_by_hand(example, optimizer, tmp_path, "returnn", "++num_epochs", "3", **environment)
    assert "returnn_runtime" not in (tmp_path / "returnn.log").read_text()
    ours = scores(example / f"alias/g2p/{optimizer}/train/output/learning_rates")
    assert len(theirs) == 6
    assert theirs == pytest.approx({key: ours[key] for key in theirs}, rel=1e-4)


def test_second_run_runs_nothing_and_one_change_reruns_only_what_follows(example, tmp_path):
    assert "No job had to run" in example.merope("run", SHRUNK)

    moved = Setup(shutil.copytree(example.directory, tmp_path / "moved", symlinks=True))
    recipe = moved.read("recipe/g2p/experiment.py")
    moved.write("recipe/g2p/experiment.py", recipe.replace('"weight_decay": 0.01', '"weight_decay": 0.02'))
    rerun = set(re.findall(r"started +(\S+)", moved.merope("run", SHRUNK, timeout=400)))
    assert rerun == {"g2p/adamw/train", "g2p/adamw/best", "g2p/adamw/decode", "g2p/adamw/score", "g2p/plot"}


def test_real_sisyphus_runs_it_with_the_same_ids_and_results(sisyphus_checkout, example, tmp_path):
    theirs = new_example(tmp_path / "sisyphus")
    theirs.sis(sisyphus_checkout, SHRUNK, timeout=600)
    assert theirs.finished_jobs() == example.finished_jobs()
    assert theirs.read("output/g2p/results.txt") == example.read("output/g2p/results.txt")
