"""Two gloo ranks: beside real RETURNN, beside one process, and through faults."""

import os
import re
import signal

import psutil
import pytest
import torch
from processes import eventually, is_alive
from ranks import LAUNCH, TORCHRUN, finish, start
from tiny_setup import SUPPORT, parameters_of, run_here, scores_of, write_config

from returnn_runtime.errors import ConfigError
from returnn_runtime.formats.learning_rates import read_learning_rates
from returnn_runtime.upstream import COMPAT_ROOT

pytestmark = pytest.mark.xdist_group("ranks")

HDF = """
train = {"class": "HDFDataset", "files": train["files"], "partition_epoch": 2, "seq_ordering": "laplace:.12"}
cache_size, num_epochs, torch_distributed = "0", 3, {"backend": "gloo"}
def dynamic_learning_rate(*, learning_rate, epoch_continuous, **_):
    return learning_rate / (1 + epoch_continuous)
"""
PARAM = 'torch_distributed |= {"reduce_type": "param", "param_sync_step": 3}\n'
AS_IN_RETURNN = {
    "ddp": HDF + "accum_grad_multiple_step, gradient_clip_global_norm = 2, 1.0",
    "param": HDF + PARAM + "batch_size = 70",
    "param, synchronised": HDF + PARAM + "behavior_version, accum_grad_multiple_step, batch_size = 38, 2, 40",
    "sharded files": 'train["distrib_shard_files"], behavior_version, num_epochs, cache_size = True, 33, 3, "0"\n'
    'torch_distributed, train["use_worker_proc"] = {"backend": "gloo", "reduce_type": "grad_explicit"}, False',
}

# Each rank's batch is one sequence, and the loss counts each sequence alike.
BY_SEQUENCE = """
def train_step(*, model, extern_data, **_):
    loss = model(extern_data["data"].raw_tensor[:, :4]).square().mean((1, 2))
    rf.get_run_ctx().mark_as_loss(loss, "square", dims=[batch_dim], use_normalized_loss=True)
train = {"class": "HDFDataset", "files": train["files"][:1], "seq_ordering": "default"}
optimizer, max_seqs, num_epochs = {"class": "SGD"}, 1, 2
torch_distributed = {"dataset_distribution": "shard"}
"""
CUSTOM = """
optimizer = None
optimizers = {"a": {"class": "SGD", "params": "out"}, "b": {"class": "SGD", "params": ["embed", "conv", "norm"]}}
def custom_training_step(*, training_state, **kwargs):
    with training_state.optimize("a") as a, training_state.optimize("b") as b:
        train_step(**kwargs)
        a.backward(retain_graph=True)
        b.backward()
"""

# `faults` has, by (rank, step), what happens there the first time.
FAULTY = """
import signal, time
dropout, use_train_proc_manager, faults = 0.2, True, {}
def get_model(**_):
    model = Model()
    model.conv = torch.nn.Sequential(model.conv, torch.nn.BatchNorm1d(16))  # whose buffers differ by rank
    return model
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    run, rank = rf.get_run_ctx(), int(os.environ["RANK"])
    if run.train_flag:
        with open(f"steps{rank}", "a") as steps:
            print(run.epoch, run.step, file=steps)
    place = rank, run.step if run.train_flag else f"dev {run.epoch}"
    if place in faults and not os.path.exists(mark := f"fault {place}"):
        open(mark, "w").close()
        faults[place]()
def stop():
    signal.raise_signal(signal.SIGTERM)
"""
STOPS = "faults = {(0, 1): stop, (1, 9): stop, (1, 'dev 2'): stop}\nsave_state_every_seconds = 1e-6"
RESUMED = {"ddp": "accum_grad_multiple_step = 2\n", "param": PARAM + "accum_grad_multiple_step, batch_size = 2, 70\n"}

# What the ranks must have in common, where nothing would fail by itself if they did not.
SHORT = """
train = {"class": "HDFDataset", "files": train["files"][:1], "seq_ordering": "random"}
optimizer, num_epochs, torch_distributed = {"class": "SGD"}, 1, {}
def epoch_end(*, model, epoch, **_):
    torch.save(model.state_dict(), f"rank {os.environ['RANK']} epoch {epoch}")
"""
APART = 'torch_distributed = {"reduce_type": "param", "param_sync_step": 100}\n'
IN_COMMON = {
    "switched": APART + 'if os.path.exists("learning_rates"): torch_distributed, num_epochs = {}, 2',
    "imported": """
import_model_train_epoch1 = "../switched/models/epoch.001.pt"
preload_from_files = {"new": {"filename": None, "prefix": "new", "init_for_train": True}}
def get_model(**_):
    model = Model()
    model.new = torch.nn.Parameter(torch.tensor(np.random.default_rng().random(3)), requires_grad=False)
    return model
""",
    "masked": APART
    + """
torch_distributed["sync_at_epoch_end"] = True
def get_model(**_):
    model = Model()
    model.register_buffer("mask", torch.full([2], torch.finfo(torch.float32).min))
    model.register_buffer("is_masked", torch.tensor([True, False]))
    return model
""",
    "same dev": 'dev = dev | {"seq_ordering": "random", "random_seed_offset": 0}',
    "other dev": 'dev = dev | {"seq_ordering": "random", "random_seed_offset": int(os.environ["RANK"])}',
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, corpus, real_returnn):
    """All that need no supervisor, in one launch for each runtime."""
    root = tmp_path_factory.mktemp("ranks")
    configs = {f"ours {name}": changes for name, changes in AS_IN_RETURNN.items()}
    configs |= {"by sequence": BY_SEQUENCE, "custom": BY_SEQUENCE + CUSTOM}
    configs |= {f"unbroken {name}": HDF + FAULTY + changes for name, changes in RESUMED.items()}
    configs["slow dev"] = HDF + FAULTY + "torch_distributed['timeout_sec'], num_epochs = 5, 1\n"
    configs["slow dev"] += "faults = {(1, 'dev 1'): lambda: time.sleep(7)}"
    configs |= {name: SHORT + changes for name, changes in IN_COMMON.items()}
    ours = [write_config(root / name, corpus, changes) for name, changes in configs.items()] + [root / "switched"]
    for name, changes in RESUMED.items():
        ours += [write_config(root / f"resumed {name}", corpus, HDF + FAULTY + changes + STOPS)] * 4
    theirs = [write_config(root / f"theirs {name}", corpus, changes) for name, changes in AS_IN_RETURNN.items()]
    for folders, runtime in (ours, COMPAT_ROOT), (theirs, str(real_returnn)):
        finish(start(root, *TORCHRUN, SUPPORT / "rank_runs.py", *folders, PYTHONPATH=runtime), root)
    return root


@pytest.mark.parametrize("name", AS_IN_RETURNN)
def test_two_ranks_give_returnns_scores(runs, name):
    ours, theirs = runs / f"ours {name}", runs / f"theirs {name}"
    assert scores_of(ours) == {epoch: pytest.approx(scores, rel=1e-4) for epoch, scores in scores_of(theirs).items()}
    assert sorted(os.listdir(ours / "models")) == sorted(os.listdir(theirs / "models"))
    our_last, their_last = (read_learning_rates(run / "learning_rates")[3].error for run in (ours, theirs))
    for key in "distributed", "global_train_step_end", "epoch_num_train_steps":
        assert our_last[f":meta:{key}"] == their_last[f":meta:{key}"]


def test_what_a_rank_leaves_unread_is_logged(runs):
    assert re.search(
        r"Rank \d leaves [\d.]+% of its epoch unread", (runs / "ours sharded files/returnn.log").read_text()
    )


@pytest.mark.parametrize("name", ["by sequence", "custom"])
def test_two_ranks_equal_one_process_on_the_joined_batches(runs, setup, name):
    joined = setup(BY_SEQUENCE + 'torch_distributed, max_seqs, train["seq_ordering"] = None, 2, "default_every_n:2"')
    one, two = (torch.load(folder / "models/epoch.002.pt")["model"] for folder in (run_here(joined), runs / name))
    torch.testing.assert_close(one, two)
    assert scores_of(joined)[2]["dev_loss_square"] == pytest.approx(
        scores_of(runs / name)[2]["dev_loss_square"], rel=1e-5
    )


def models_of(folder, epoch):
    return [torch.load(folder / f"rank {rank} epoch {epoch}") for rank in range(2)]


def test_ranks_that_go_over_to_averaging_gradients_share_one_model(runs):
    torch.testing.assert_close(*models_of(runs / "switched", 2), rtol=0, atol=0)


def test_what_an_imported_checkpoint_lacks_is_the_same_on_all_ranks(runs):
    torch.testing.assert_close(*models_of(runs / "imported", 1), rtol=0, atol=0)


def test_averaging_leaves_constant_buffers_as_they_are(runs):
    saved = torch.load(runs / "masked/models/epoch.001.pt")["model"]
    assert saved["mask"].tolist() == [torch.finfo(torch.float32).min] * 2
    assert saved["is_masked"].tolist() == [True, False]


def test_a_dev_set_that_differs_by_rank_gets_the_first_rank_s_score(runs):
    same, other = runs / "same dev", runs / "other dev"
    assert scores_of(other)[1] == pytest.approx(scores_of(same)[1], rel=1e-5)
    assert ["again, alone" in (run / "returnn.log").read_text() for run in (same, other)] == [False, True]


def assert_undisturbed(folder, unbroken):
    assert (parameters_of(folder, 3), scores_of(folder)) == (parameters_of(unbroken, 3), scores_of(unbroken))


@pytest.mark.parametrize("name", RESUMED)
def test_a_signal_to_either_rank_loses_no_step(runs, name):
    folder, unbroken = runs / f"resumed {name}", runs / f"unbroken {name}"
    assert (folder / "returnn.log").read_text().count("Interrupted by SIGTERM") == 2 * 3
    assert_undisturbed(folder, unbroken)
    for steps in "steps0", "steps1":
        assert (folder / steps).read_text() == (unbroken / steps).read_text()


def test_an_evaluation_may_outlast_the_timeout(runs):
    assert (runs / "slow dev/fault (1, 'dev 1')").exists()
    assert "dev_loss_ctc" in scores_of(runs / "slow dev")[1]


def test_all_restart_when_one_dies_or_hangs_and_stop_on_a_signal(runs, setup):
    faults = """
torch_distributed["timeout_sec"], save_state_every_seconds = 8, 1e-6
faults = {(1, 4): lambda: signal.raise_signal(signal.SIGKILL), (0, 10): lambda: time.sleep(600)}
faults[1, 17] = lambda: time.sleep(2)
"""
    folder = setup(HDF + FAULTY + RESUMED["ddp"] + faults)
    launcher = start(folder, *LAUNCH, "returnn.config")
    eventually(lambda: (folder / "fault (1, 17)").exists() or launcher.poll() is not None, 400)
    processes = psutil.Process(launcher.pid).children(recursive=True)
    launcher.send_signal(signal.SIGUSR1)
    output = finish(launcher, folder, 128 + signal.SIGUSR1)
    eventually(lambda: not any(is_alive(process.pid) for process in processes), 10)
    assert "Restarting the trainer. Cause: The trainer was killed by SIGKILL" in output
    assert re.search(r'returnn.config", line \d+ in <lambda>', output)  # where it hung
    steps = (folder / "steps0").read_text()
    finish(start(folder, *LAUNCH, "returnn.config"), folder)
    assert_undisturbed(folder, runs / "unbroken ddp")
    assert (folder / "steps0").read_text().removeprefix(steps).split()[1] == str(int(steps.split()[-1]) + 1)


def test_one_rank_s_lasting_failure_ends_all(setup):
    folder = setup(HDF + FAULTY + "epoch_end = lambda **_: 1 / (int(os.environ['RANK']) - 1)")
    output = finish(start(folder, *LAUNCH, "returnn.config"), folder, 1)
    assert output.count("Trainer started") >= 4
    assert re.search("Giving up(.|\n)*ZeroDivisionError", output)


@pytest.mark.parametrize(
    ("option", "environment", "message"),
    [
        ({}, {}, "this process is no rank"),
        (None, {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2"}, "torchrun has started several ranks"),
        ({"reduce_type": "param"}, {}, "param_sync_step"),
        ({"sync": []}, {}, r'\["sync"\] is not an option'),
    ],
)
def test_a_launch_that_does_not_fit_the_config_is_refused(setup, monkeypatch, option, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=message):
        run_here(setup(), torch_distributed=option)
