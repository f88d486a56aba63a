"""What a run shows of itself, and compiling it."""

import contextlib
import io
import logging
import os
import pty
import re
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from processes import eventually
from tiny_setup import parameters_of, run_here, scores_of

from returnn_runtime.log import logging_to
from returnn_runtime.monitoring.memory import watching_memory
from returnn_runtime.monitoring.progress import Progress
from returnn_runtime.training.position import Position
from returnn_runtime.training.readout import Readout, StepReport
from returnn_runtime.training.scores import Measure


@pytest.fixture
def eager_progress(monkeypatch):
    monkeypatch.setattr("returnn_runtime.monitoring.progress._BAR_SECONDS", 0)
    monkeypatch.setattr("returnn_runtime.monitoring.progress._LINE_SECONDS", 0)


def test_a_terminal_gets_a_bar_and_a_log_file_plain_lines(setup, tmp_path, eager_progress, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stdout, contextlib.redirect_stdout(stdout), logging_to([tmp_path / "log"]):
        run_here(setup(), num_epochs=1, dev=None)
        shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    assert re.search(r"\r\x1b\[KEpoch 1 train \[#+-+\] \d+%, 0:00:\d\d left, ctc \d", shown)
    assert "\r\x1b[KEpoch 1 train: " in shown  # the bar makes room for each line
    log = (tmp_path / "log").read_text()
    assert re.search(r"^Epoch 1 train: \d+%, 0:00:\d\d left, ctc \d", log, re.MULTILINE)
    assert "\x1b" not in log


def test_a_closed_terminal_does_not_end_the_run(eager_progress, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    stdout = io.TextIOWrapper(io.FileIO(terminal, "w"), write_through=True)
    with stdout, contextlib.redirect_stdout(stdout), logging_to(), Progress("Epoch 1") as progress:
        progress.show(0.1)
        assert b"Epoch 1 [##-" in os.read(screen, 1 << 16)
        os.close(screen)
        progress.show(0.2)


def test_a_pipe_gets_no_bar_and_each_step_if_asked(setup, capsys):
    with logging_to(verbosity=5):
        run_here(setup(), num_epochs=1, log_batch_size=True)
    assert re.search(
        r"Epoch 1 train, step 0 \(\d+%\): ctc .*, \d+ sequences, data up to \d+", out := capsys.readouterr().out
    )
    assert "\r" not in out


def test_tensorboard_gets_steps_and_dev_scores_once(setup):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder, options = setup(), {"use_tensorboard": True, "tensorboard_opts": {"log_every_n_train_steps": 5}}
    with pytest.raises(ZeroDivisionError):
        run_here(folder, epoch_end=lambda *, epoch, **_: 1 / (epoch - 2), **options)
    run_here(folder, num_epochs=2, **options)
    board = EventAccumulator(str(folder / "runs")).Reload()
    assert [event.step for event in board.Scalars("train/ctc")] == [0, 5, 10, 15]
    assert board.Scalars("train/learning_rate")[0].value == pytest.approx(0.02)
    dev = [scores["dev_loss_ctc"] for scores in scores_of(folder).values()]
    assert [event.value for event in board.Scalars("dev/ctc")] == pytest.approx(dev)


def test_memory_is_logged_when_it_grows(setup, caplog):
    caplog.set_level(logging.INFO, "returnn_runtime")
    run_here(setup(), num_epochs=1, watch_memory=True)
    assert f"in all (pid {os.getpid()} " in caplog.text
    caplog.clear()
    with watching_memory(0.01):
        eventually(lambda: caplog.records)
        held = np.ones(200_000_000, np.uint8)
        eventually(lambda: len(caplog.records) > 1)
    assert held.all()


def test_lovely_tensors_change_how_tensors_print(tmp_path):
    config = "import torch\nuse_lovely_tensors, task = True, 'config:show'\ndef show(): print(torch.ones(20, 3))"
    (tmp_path / "c.py").write_text(config)
    done = subprocess.run(
        [sys.executable, "-m", "returnn_runtime", "c.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.startswith("tensor[20, 3] n=60"), done.stderr


def test_a_compiled_model_trains_the_same_under_the_same_names(setup):
    graphs = []
    try:
        compiled = run_here(
            setup(),
            num_epochs=1,
            torch_compile={"backend": lambda graph, _: graphs.append(graph) or graph, "dynamic": True},
        )
    finally:
        torch.compiler.reset()
    assert any("conv1d" in graph.code and "log_softmax" in graph.code for graph in graphs)
    assert parameters_of(compiled, 1) == parameters_of(run_here(setup(name="plain"), num_epochs=1), 1)


def test_a_gpu_s_numbers_are_read_in_order_once_they_have_arrived(monkeypatch):
    """With a stand-in for CUDA's events, so that the queue is tested on any machine."""
    events, received = [], []
    monkeypatch.setattr(torch.cuda, "Event", lambda: events.append(Mock(**{"query.return_value": False})) or events[-1])
    readout = Readout(torch.device("cuda"), lambda report: received.append(report.values()["loss"]))
    for step in range(4):
        for arrived in events[:2] if step == 3 else ():
            arrived.query.return_value = True
        readout.push(StepReport(Position(1, step), [], {}, measures={"loss": Measure(torch.tensor(2.0 * step), 2)}))
    assert received == [0, 1]
    assert not any(event.synchronize.called for event in events)
    readout.drain()
    assert received == [0, 1, 2, 3]


def test_a_config_prints_to_the_log_by_verbosity(capsys):
    from returnn.log import log

    with logging_to(verbosity=3):
        for stream in log.v1, log.v3, log.v4:
            print("100%", "done", file=stream)
        assert (log.verbose[3], log.verbose[4]) == (True, False)
    assert capsys.readouterr().out == "100% done\n" * 2
