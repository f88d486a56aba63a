"""The digits example, shrunk, on generated audio. Nothing here downloads: each source is a local one."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from setups import REPOSITORY, Setup
from speech_samples import write_digits
from tasks import run_job

pytestmark = pytest.mark.xdist_group("digits")  # one run serves them all

EXPERIMENT = "digits.experiment.py('tones.tar.gz', 8)"
SWEEP = "digits.sweep.py('tones.tar.gz', 6, (1,))"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    write_digits(folder := tmp_path_factory.mktemp("tones"), takes=50)
    return shutil.make_archive(folder / "tones", "gztar", folder, "recordings")


def new_example(directory, archive):
    (setup := Setup(directory)).merope("init", ".", "--example", "digits")
    shutil.copy(archive, directory)
    return setup


@pytest.fixture(scope="module")
def example(tmp_path_factory, archive):
    setup = new_example(tmp_path_factory.mktemp("digits") / "it's a setup", archive)
    try:
        setup.merope("run", EXPERIMENT, SWEEP, timeout=600)
    finally:
        setup.end_workers()
    return setup


def test_the_test_set_is_recognized(example):
    rate = float(example.read("output/digits/wer"))
    assert rate <= 10  # guessing gives 90
    assert re.match(rf"WER {rate:.2f}%.*\nwords: 100,", example.read("output/digits/report.txt"))


def test_the_sweep_scores_an_early_and_an_averaged_checkpoint(example):
    names = ("halfway/dev", "averaged/dev", "averaged/test")
    early, dev, test = (float(example.read(f"output/digits/sweep/masked1/{name}.wer")) for name in names)
    assert max(dev, test) <= 10
    assert re.search(rf"1 +{early} +{dev} +{test}\n.* chooses 1\.", example.read("output/digits/sweep/results.txt"))


def test_a_clone_and_a_folder_give_the_same_takes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "recipe")
    from digits import experiment

    write_digits(folder := tmp_path / "dataset", takes=3)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for command in ("init", "add .", "commit -m pinned", "tag 26eb9aa", "rm -r recordings", "commit -m later"):
        subprocess.run([*git, *command.split()], cwd=folder, check=True)
    monkeypatch.setattr(experiment, "REPOSITORY", str(folder))  # in which a tag stands for the pinned commit

    def tags(source):
        corpus, _ = experiment.prepare(source, "test", takes=(0, 2))
        return Path(run_job(corpus.creator).out_segments).read_text().split()

    write_digits(tmp_path / "own", takes=3)
    assert tags(None) == tags("own") and len(tags("own")) == 40


def test_real_sisyphus_runs_it_with_the_same_ids_and_results(sisyphus_checkout, example, archive, tmp_path):
    theirs = new_example(tmp_path / "sisyphus", archive)
    theirs.sis(sisyphus_checkout, EXPERIMENT, SWEEP, timeout=900)
    assert theirs.finished_jobs() == example.finished_jobs()
    for name in ("output/digits/report.txt", "output/digits/sweep/results.txt"):
        assert theirs.read(name) == example.read(name)
