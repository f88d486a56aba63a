"""Choosing an epoch and its checkpoint."""

import math
from pathlib import Path

import pytest

from jobs.returnn import GetBestEpochJob, GetBestPtCheckpointJob
from merope.provenance.source import Sources
from sisyphus import tk

SCORES = [{"dev": math.nan}, {"dev": 2.0}, {"dev": 1.0}, {"dev": 1.0}, {"dev": math.inf}, {"train": 0.0}, {}]


@pytest.mark.parametrize(("index", "epoch"), [(0, 3), (1, 4), (2, 2), (-1, 5)])
def test_lowest_first_ties_to_the_earlier_and_never_nan(run_tasks, score_file, index, epoch):
    job = GetBestEpochJob(tk.Path("models"), score_file(SCORES), "dev", index)
    run_tasks(job)
    assert job.out_epoch.get() == epoch


@pytest.mark.parametrize(
    ("scores", "key", "index", "error", "message"),
    [
        (SCORES, "dev_loss", 0, KeyError, "no score dev_loss. Choose one of: dev, train"),
        (SCORES, "dev", 4, IndexError, "4 epochs"),
        (SCORES[:1], "dev", 0, ValueError, "NaN in every epoch"),
        (SCORES, "dev", 0, FileNotFoundError, r"Epoch 3 .*epoch\.003\.pt was deleted"),
    ],
)
def test_errors(run_tasks, score_file, scores, key, index, error, message):
    job = GetBestPtCheckpointJob(tk.Path("models"), score_file(scores), key, index)
    with pytest.raises(error, match=message):
        run_tasks(job)
    assert not job.out_epoch.is_set()


def test_the_checkpoint_survives_a_rerun_and_the_originals_deletion(run_tasks, score_file, tmp_path):
    (tmp_path / "epoch.003.pt").write_text("third")
    job = GetBestPtCheckpointJob(tk.Path(str(tmp_path)), score_file(SCORES), "dev")
    run_tasks(job, "run", "run")
    (tmp_path / "epoch.003.pt").unlink()
    assert (job.out_epoch.get(), Path(job.out_checkpoint).read_text()) == (3, "third")


def test_of_equal_epochs_one_that_the_cleanup_has_left_is_taken(run_tasks, score_file, tmp_path):
    for epoch in (2, 4):
        (tmp_path / f"epoch.00{epoch}.pt").write_text(str(epoch))
    job = GetBestPtCheckpointJob(tk.Path(str(tmp_path)), score_file(SCORES), "dev")
    run_tasks(job)
    assert (job.out_epoch.get(), Path(job.out_checkpoint).read_text()) == (4, "4")


def test_the_record_of_a_job_names_the_file_that_defines_it():
    assert GetBestEpochJob.__module__ == "jobs.returnn.training"
    assert (
        Sources().find(GetBestEpochJob.__module__, "GetBestEpochJob").file == GetBestEpochJob.run.__code__.co_filename
    )
