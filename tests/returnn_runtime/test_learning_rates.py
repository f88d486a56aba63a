"""The learning-rate file, and the control that fills it."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from returnn_runtime.config import read_options
from returnn_runtime.errors import DataError
from returnn_runtime.formats.learning_rates import EpochData, read_learning_rates, write_learning_rates
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.schedule import Schedule, ScheduleOptions

numbers = st.floats(allow_nan=False)
entries = st.builds(EpochData, numbers, st.dictionaries(st.text(), numbers))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.dictionaries(st.integers(1, 999), entries, max_size=4))
def test_what_is_written_reads_back(tmp_path_factory, epochs):
    path = tmp_path_factory.getbasetemp() / "rates"
    write_learning_rates(path, epochs)
    assert read_learning_rates(path) == epochs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_every_spelling_of_numbers(tmp_path, encoding):
    text = """{\r\n1: EpochData(learningRate=np.float64(0.5), error={
    'a': nan, 'b': -inf, 'c': float('nan'), 'd': np.float32(2.0), ':meta:device': 'cpu', ':meta:x': None}),\r\n}\r\n"""
    (tmp_path / "rates").write_bytes(text.encode(encoding))
    entry = read_learning_rates(tmp_path / "rates")[1]
    assert entry.learning_rate == 0.5
    np.testing.assert_equal(entry.scores, {"a": math.nan, "b": -math.inf, "c": math.nan, "d": 2.0})
    assert entry.error[":meta:device"] == "cpu"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("{\n1: EpochData(learningRate=0.1, error={\n", "line 2"),
        ("{\n\n1: open('marker', 'w')}", "line 3: expected plain data"),
        ("{1: EpochData(learningRate='fast', error={})}", "learningRate=NUMBER"),
        ("{1: EpochData(learningRate=1.0, error={'a': 'b'})}", "'a' must be"),
        ("[1, 2]", "not a learning-rate file"),
        ("{1: \0\0\0}", "null bytes"),
        pytest.param("[" * 100_000, "nested", id="nested"),
    ],
)
def test_anything_else_is_refused_and_never_run(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rates").write_text(text)
    with pytest.raises(DataError, match=f"rates.*{message}"):
        read_learning_rates("rates")
    assert not (tmp_path / "marker").exists()


def random_control(seed):
    pick = random.Random(seed)
    choices = {
        "learning_rate_control": ["newbob", "newbob_abs", "newbob_multi_epoch", "newbob_multi_epoch", "constant"],
        "learning_rates": [None, [0.1, 0.2], [0.4] * 5],
        "min_learning_rate": [0.0, 0.05],
        "learning_rate_control_error_measure": [None, "train_loss_a", "misspelt"],
        "learning_rate_control_min_num_epochs_per_new_lr": [0, 3],
        "learning_rate_control_relative_error_relative_lr": [False, True],
        "newbob_learning_rate_decay": [0.5, 0.9],
        "newbob_learning_rate_growth": [1.0, 1.1],
        "newbob_relative_error_threshold": [-0.01, -0.05],
        "newbob_relative_error_grow_threshold": [-0.05, -0.1],
        "newbob_relative_error_div_by_old": [False, True],
        "newbob_multi_num_epochs": [1, 3],
        "newbob_multi_update_interval": [1, 2],
    }
    values = {key: pick.choice(options) for key, options in choices.items()}
    keys = ["train_loss_a", "dev_loss_a", "dev_loss_b"]
    scores = [{key: 0.95**epoch * pick.uniform(0.95, 1.05) for key in keys} for epoch in range(14)]
    return {"learning_rate": 0.3} | {key: value for key, value in values.items() if value is not None}, scores


def test_the_control_decides_like_returnn(ask_returnn):
    cases = [random_control(seed) for seed in range(200)]
    for (values, scores), expected in zip(cases, ask_returnn([["rates", *case] for case in cases]), strict=True):
        schedule, rates = Schedule(read_options(ScheduleOptions, values), {}), []
        for epoch, errors in enumerate(scores, 1):
            rates.append(schedule.rate_for(epoch))
            schedule.epochs[epoch].error.update(errors)
        assert rates == pytest.approx(expected), values


def test_the_file_beats_the_config_with_a_warning(caplog):
    assert Schedule(ScheduleOptions(learning_rates=[0.1, 0.2]), {2: EpochData(0.7)}).rate_for(2) == 0.7
    assert "differ in the epochs [2]" in caplog.text


def test_cleanup_keeps_the_best_by_each_score_and_what_it_cannot_judge():
    dev = [math.nan, 1, 5, 6, 7, 8, 9]
    history = {epoch: EpochData(1, {"dev": score, "train": abs(epoch - 4)}) for epoch, score in enumerate(dev, 1)}
    del history[5]
    assert KeepPolicy(keep_last_n=1, keep_best_n=1, keep=[3]).dispensable(range(1, 8), history) == [1, 6]


@pytest.mark.parametrize(
    ("last", "kept"), [(10, [4, 5, 8, 10]), (45, [5, 10, 20, 40, 45]), (500, [20, 40, 80, 160, 320, 500])]
)
def test_cleanup_keeps_round_epochs_by_default(last, kept):
    history = {epoch: EpochData(1, {"dev": 1.0}) for epoch in range(1, last + 1)}
    assert sorted(history.keys() - KeepPolicy(keep_last_n=1).dispensable(list(history), history)) == kept
