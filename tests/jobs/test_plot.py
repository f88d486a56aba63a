"""The picture of several trainings."""

import math

import pytest
from matplotlib.image import imread

from jobs.returnn import PlotScoresJob
from sisyphus import tk

BLUE, ORANGE = (0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)


@pytest.fixture
def trainings(score_file, tmp_path):
    first = [{"train_loss_ctc": 9 / n, "dev_loss_ctc": 8 / n, ":meta:device": "cpu"} for n in range(1, 9)]
    second = [{"dev_loss_ctc": 5.0, "dev_loss_wer": 0.0}, {"dev_loss_ctc": 4.0}, {"dev_loss_ctc": math.nan}, {}]
    return {"_a $\\frac$": score_file(first, tmp_path / "a"), "b": score_file(second, tmp_path / "b")}


def test_each_training_has_its_colour_and_each_measure_its_panel(run_tasks, trainings):
    everything, chosen = PlotScoresJob(trainings), PlotScoresJob(trainings, keys=["dev_loss_ctc"])
    run_tasks(everything)
    run_tasks(chosen)
    wide, narrow = (imread(job.out_plot.get_path()) for job in (everything, chosen))
    assert wide.shape[1] > narrow.shape[1]
    left_of_legend = (narrow[:, : narrow.shape[1] * 2 // 3, :3] * 255).round()
    assert all((left_of_legend == colour).all(axis=-1).sum() > 100 for colour in (BLUE, ORANGE))


def test_an_unknown_key_is_named(run_tasks, trainings):
    with pytest.raises(KeyError, match=r"score dev_loss\. Choose from: dev_loss_ctc, dev_loss_wer, train_loss_ctc"):
        run_tasks(PlotScoresJob(trainings, keys=["dev_loss"]))


def test_bad_arguments():
    with pytest.raises(ValueError, match="must name some trainings"):
        PlotScoresJob({})
    with pytest.raises(ValueError, match="keys must be None or a list"):
        PlotScoresJob({"a": tk.Path("a")}, keys="dev_loss_ctc")
