"""Saving within an epoch, and going on from there as if nothing had happened."""

import logging
import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
from processes import eventually, is_alive
from tiny_setup import SUPPORT, parameters_of, run_here, scores_of

from returnn_runtime.errors import DataError, Interrupted
from returnn_runtime.formats.learning_rates import read_learning_rates
from returnn_runtime.training.interruption import StopRequest
from returnn_runtime.training.snapshots import Snapshots

# Each step is noted in a file. `at_step` and `on_dev` are for a test to set.
RANDOM = """
import random
dropout, accum_grad_multiple_step, gradient_noise, learning_rate_control = 0.2, 3, 0.01, "newbob"
newbob_relative_error_threshold, log_grad_norm = -0.5, True
at_step = on_dev = None
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    run = rf.get_run_ctx()
    run.mark_as_loss(model.out.bias.sum() * (np.random.randn() + random.gauss(0, 1)), "noise", scale=0.1)
    if run.train_flag:
        with open("steps", "a") as steps:
            print(run.step, file=steps)
    if hook := at_step if run.train_flag else on_dev:
        hook(run)
def dynamic_learning_rate(*, learning_rate, epoch_continuous, **_):
    return learning_rate / (1 + epoch_continuous)
def epoch_start(*, epoch, model, dataset_name, **_):
    model.embed.requires_grad_(epoch != 2)
    model.out.bias.data *= 0.9 if dataset_name == "train" else 1
"""
VARIANTS = {
    "planned": "",
    "a stream": """
def noisy(seq, *, rng, **_):
    seq["data"].raw_tensor[0] = rng.randint(6) + np.random.randint(6)
    return seq
train = {"class": "PostprocessingDataset", "dataset": train, "map_seq": noisy}
online_shuffle_batches = 3
""",
    "few checkpoints": "save_interval = 3",
    "a scaler": "torch_amp, grad_scaler = 'bfloat16', {'device': 'cpu', 'growth_interval': 2}",
    "float64": "default_float_dtype = 'float64'",
    "stages": """
def get_epoch_config(*, epoch, **_):
    return {"batch_size": 60, "optimizer": {"class": "SGD", "momentum": 0.9}} if epoch < 3 else {}
""",
    "two optimizers": """
optimizer = None
optimizers = {
    "out": {"class": "adam", "params": "out", "accum_grad_multiple_step": 2},
    "rest": {"class": "SGD", "momentum": 0.5, "params": ["embed", "conv", "norm"]},
}
def custom_training_step(*, training_state, **kwargs):
    kept = training_state.state.setdefault("sum", [torch.zeros(())])
    kept[0] += torch.rand(())
    training_state.report("sum", kept[0])
    with training_state.optimize("out") as out, training_state.optimize("rest") as rest:
        train_step(**kwargs)
        out.backward(retain_graph=True)
        rest.backward()
""",
    "a stage that is made anew at each call": """
def get_epoch_config(*, epoch, **_):
    return {"train": {**train, "get_sub_epoch_dataset": lambda files: shard(files, ordering="random")}}
""",
    "a stage's key that get_model reads": """
def get_epoch_config(*, epoch, **_):
    return {"dropout": 0.0} if epoch == 1 else {}
""",
    "a teacher that a hook copies": """
import copy
def epoch_start(*, model, dataset_name, **_):
    global teacher
    teacher = copy.deepcopy(model.out) if dataset_name == "train" else teacher
teacher, random_step = torch.nn.Linear(16, 8), train_step
def train_step(*, model, **kwargs):
    random_step(model=model, **kwargs)
    if rf.get_run_ctx().train_flag:
        rf.get_run_ctx().mark_as_loss((model.out.bias - teacher.bias.detach()).square().sum(), "drift")
""",
    "weights that hooks swap for the evaluation": """
save_interval = 3
def epoch_start(*, model, dataset_name, **_):
    model.out.weight.data *= 1 if dataset_name == "train" else -1
epoch_end = epoch_start
""",
    "batch norm, tied and lazy parameters, and a buffer from the first step": """
class Model(Model):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Sequential(torch.nn.LazyConv1d(16, 3, padding=1), torch.nn.BatchNorm1d(16))
        self.out = torch.nn.Sequential(torch.nn.Linear(16, 12), torch.nn.Linear(12, 8))
        self.out[0].weight, self.out.bias = self.embed.weight, self.out[1].bias
    def forward(self, letters):
        self.register_buffer("constant", torch.ones(1))
        return super().forward(letters)
""",
    "optimizer state of another dtype": "optimizer, default_float_dtype = {'class': 'nadam'}, 'float64'",
    "NumPy's numbers": """
optimizer |= {"weight_decay": np.float64(0.1), "betas": (np.float32(0.5), 0.9), "learning_rate_multiplier": np.exp(0)}
""",
    "a step that changes the optimizer's options": """
def custom_training_step(*, training_state, **kwargs):
    training_state.optimizers["optimizer"].param_groups[0]["weight_decay"] *= 1.1
    with training_state.optimize() as opt:
        train_step(**kwargs)
        opt.backward()
""",
}


def outcome(folder):
    steps = {
        epoch: data.error[":meta:epoch_num_train_steps"]
        for epoch, data in read_learning_rates(folder / "learning_rates").items()
    }
    return parameters_of(folder), scores_of(folder), steps, sorted(os.listdir(folder / "models"))


def steps_of(folder):
    return list(map(int, (folder / "steps").read_text().split()))


def stopping(at, number=signal.SIGTERM):
    return lambda run: run.step == at and signal.raise_signal(number)


def crashing(at):
    return lambda run: 1 / (run.step - at)


@pytest.fixture
def paused(setup):
    """Within epoch 2."""
    folder = setup(RANDOM)
    with pytest.raises(Interrupted):
        run_here(folder, at_step=stopping(9))
    return folder


@pytest.mark.parametrize("variant", VARIANTS)
def test_signals_lose_no_step_and_change_no_bit(setup, variant):
    unbroken, folder = run_here(setup(RANDOM + VARIANTS[variant], "unbroken")), setup(RANDOM + VARIANTS[variant])
    interruptions = [{"at_step": stopping(0)}, {"at_step": stopping(7, signal.SIGUSR1)}]
    interruptions += [{"on_dev": lambda run: run.epoch == 2 and signal.raise_signal(signal.SIGINT)}]
    interruptions += [{"at_step": stopping(steps_of(unbroken)[-6], signal.SIGHUP)}]
    for hooks in interruptions:
        with pytest.raises(Interrupted):
            run_here(folder, **hooks)
    assert outcome(run_here(folder)) == outcome(unbroken)
    assert steps_of(folder) == steps_of(unbroken)


def test_a_signal_waits_for_the_update(paused):
    assert steps_of(paused)[-1] == 10  # epoch 2 begins at step 8, and 3 steps make an update
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("variant", ["planned", "few checkpoints", "two optimizers"])
def test_a_crash_goes_back_to_the_last_timed_save(setup, variant):
    unbroken, folder = run_here(setup(RANDOM + VARIANTS[variant], "unbroken")), setup(RANDOM + VARIANTS[variant])
    for step in (4, 8, 13):
        with pytest.raises(ZeroDivisionError):
            run_here(
                folder,
                at_step=lambda run, step=step: time.sleep(0.03) or crashing(step)(run),
                save_state_every_seconds=1e-6,
            )
    assert outcome(run_here(folder)) == outcome(unbroken)
    assert steps_of(folder).count(0) == 1


def test_kills_at_any_instant_change_no_bit(setup):
    unbroken, folder = run_here(setup(RANDOM, "unbroken")), setup(RANDOM + "save_state_every_seconds = 1e-6")
    done = subprocess.run(
        [sys.executable, SUPPORT / "random_kills.py"], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[-1]) >= 5
    assert outcome(folder) == outcome(unbroken)


@pytest.mark.parametrize(("number", "to_all"), [(signal.SIGTERM, True), (signal.SIGUSR1, False)])
def test_the_command_saves_on_a_signal_and_leaves_no_process(setup, number, to_all):
    changes = RANDOM + VARIANTS["a stream"] + "torch_dataloader_opts, use_train_proc_manager = {}, True\n"
    folder = setup(changes + "torch.set_num_threads(1)\nat_step = lambda run: __import__('time').sleep(run.step == 9)")
    with subprocess.Popen([sys.executable, "-m", "returnn_runtime", "returnn.config"], cwd=folder) as supervisor:
        try:
            eventually(lambda: supervisor.poll() is not None or ((folder / "steps").exists() and 9 in steps_of(folder)))
            processes = psutil.Process(supervisor.pid).children(recursive=True)
            for process in [supervisor, *processes * to_all]:
                process.send_signal(number)
            assert supervisor.wait(120) == 128 + number
        finally:
            supervisor.kill()
    assert len(processes) == 3  # the trainer, its guard and a data worker
    eventually(lambda: not any(is_alive(process.pid) for process in processes), 10)
    assert (folder / "returnn.log").read_text().endswith(f"Interrupted by {number.name}.\n")
    unbroken = run_here(setup(changes, "unbroken"), data_workers=0)
    assert outcome(run_here(folder, at_step=None, data_workers=0)) == outcome(unbroken)
    assert steps_of(folder) == steps_of(unbroken)


def test_a_signal_that_the_config_handles_is_left_to_it(setup):
    seen = []
    before = signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
    try:
        run_here(setup(RANDOM), at_step=stopping(3, signal.SIGUSR1), num_epochs=1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert seen


def zero_some_bytes(path):
    content = bytearray(path.read_bytes())
    start = content.index(b"data.pkl") + 200
    path.write_bytes(content[:start] + bytes(300) + content[start + 300 :])


@pytest.mark.parametrize("name", ["epoch.resume.pt", "epoch.001.opt.pt"])
@pytest.mark.parametrize("damage", [zero_some_bytes, lambda path: os.truncate(path, 1000)])
def test_a_damaged_state_is_set_aside_for_the_one_before(paused, setup, caplog, name, damage):
    damage(paused / "models" / name)
    assert outcome(run_here(paused))[:3] == outcome(run_here(setup(RANDOM, "unbroken")))[:3]
    assert f"{name} is damaged" in caplog.text
    assert (paused / "models/epoch.resume.pt.incomplete").exists()


def test_lost_scores_come_back_from_the_snapshot(setup):
    unbroken, folder = run_here(setup(RANDOM, "unbroken"), save_interval=4), setup(RANDOM)
    with pytest.raises(Interrupted):
        run_here(folder, at_step=stopping(20), save_interval=4)
    (folder / "learning_rates").unlink()
    assert outcome(run_here(folder, save_interval=4)) == outcome(unbroken)


def test_edits_are_logged_with_both_values_and_take_effect(paused, caplog):
    optimizer = {"class": "adamw", "weight_decay": 0.3, "epsilon": 1e-6}
    run_here(paused, num_epochs=2, dropout=0.5, optimizer=optimizer, log_verbosity=4, at_step=stopping(-1))
    [message] = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert message.splitlines()[1:] == [
        '  config["dropout"]: 0.2 -> 0.5',
        '  config["optimizer"]["weight_decay"]: 0.1 -> 0.3',
    ]
    assert torch.load(paused / "models/epoch.002.opt.pt")["optimizer"]["param_groups"][0]["weight_decay"] == 0.3
    (paused / "returnn.config").write_text(
        (paused / "returnn.config").read_text().replace("(1 + epoch_", "(2 + epoch_")
    )
    run_here(paused, num_epochs=3)
    assert 'config["dynamic_learning_rate"]: dynamic_learning_rate with source' in caplog.text


def test_an_option_that_is_taken_out_goes_back_to_its_default(paused):
    run_here(paused, num_epochs=2, optimizer={"class": "adamw", "weight_decay": 0.1})
    assert torch.load(paused / "models/epoch.002.opt.pt")["optimizer"]["param_groups"][0]["eps"] == 1e-8


def test_a_snapshot_of_another_model_names_the_way_out(setup):
    with pytest.raises(Interrupted):
        run_here(folder := setup(RANDOM), at_step=stopping(1))
    with pytest.raises(DataError, match=r"lacks these parameters(.|\n)*delete models/epoch\.resume\.pt"):
        run_here(folder, get_model=lambda **_: torch.nn.Linear(1, 1), epoch_start=None)


def test_a_timed_save_keeps_what_a_step_learns_by_itself(tmp_path):
    snapshots = Snapshots(str(tmp_path / "epoch"))
    snapshots.save_in_background({"own": [torch.nn.Parameter(torch.ones(1)), torch.ones(1).requires_grad_()]}, list)
    snapshots.wait()
    parameter, tensor = snapshots.load()["own"]
    assert isinstance(parameter, torch.nn.Parameter)
    assert tensor.requires_grad


def test_only_a_later_ctrl_c_stops_without_saving():
    with StopRequest() as stop:
        for _ in "directly", "through the supervisor":
            signal.raise_signal(signal.SIGINT)
        assert stop.signal == signal.SIGINT
        time.sleep(0.4)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_with_other_batches_the_epoch_begins_again(paused, caplog):
    run_here(paused, batch_size=70, num_epochs=2)
    assert 'config["batch_size"]: 120 -> 70' in caplog.text
    assert "does not fit the batches" in caplog.text
    assert steps_of(paused).count(8) == 2


def test_a_snapshot_of_a_later_merope_is_refused_and_kept(paused):
    torch.save(torch.load(file := paused / "models/epoch.resume.pt") | {"version": 2}, file)
    with pytest.raises(DataError, match="has the format 2"):
        run_here(paused)
    assert file.exists()


def test_a_full_disk_during_a_timed_save_keeps_the_state_before(paused, caplog):
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), (paused / "models/epoch.resume.pt").read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(ZeroDivisionError):
            run_here(paused, at_step=crashing(14), save_state_every_seconds=1e-6)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write models/epoch.resume.pt: File too large. The training goes on" in caplog.text
    assert sorted(os.listdir(paused / "models")) == ["epoch.001.opt.pt", "epoch.001.pt", "epoch.resume.pt"]
    assert (paused / "models/epoch.resume.pt").read_bytes() == before
