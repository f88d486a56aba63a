"""Whole runs, beside real RETURNN."""

import shutil

import numpy as np
import pytest
from tiny_setup import run_here, run_oracle, scores_of, write_config

from returnn_runtime.formats.learning_rates import read_learning_rates

pytestmark = pytest.mark.xdist_group("against_returnn")

PLAIN_HDF = """
train = {"class": "HDFDataset", "files": train["files"], "partition_epoch": 2}
batching = "sort_bin_shuffle:.8"
cache_size = "0"
"""
VARIANTS = {
    # RETURNN fills its RAM cache in a thread, and on a busy machine can score sequences that are not there yet.
    "distributed files": 'num_epochs, cache_size = 3, "0"',
    "adamw": PLAIN_HDF,
    "lion": PLAIN_HDF
    + """
optimizer = {"class": "returnn.torch.optim.lion.Lion", "weight_decay": 0.01, "decoupled_weight_decay": True}
learning_rates = [0.002, 0.005]
gradient_clip_global_norm = 1.0
log_grad_norm = calculate_exp_loss = True
random_seed, dataset_random_seed_offset = 7, 3
""",
    "schedules": PLAIN_HDF
    + """
optimizer = {"class": torch.optim.SGD, "momentum": 0.5, "weight_decay": 0.1}
optimizer["weight_decay_modules_blacklist"] = ["torch.nn.Conv1d"]
optimizer["weight_decay_custom_include_check"] = lambda *, param, **_: True if param.shape == (8,) else None
def dynamic_learning_rate(*, learning_rate, global_train_step, epoch_continuous, **_):
    return 10 * learning_rate * min(1, (global_train_step + 1) / 6) / (1 + epoch_continuous)
accum_grad_multiple_step = lambda *, epoch_continuous, **_: 2 + int(epoch_continuous / 1.5)
learning_rate_control = "newbob"
newbob_relative_error_threshold = -0.2
gradient_clip = 0.1
log_grad_norm = 1
max_seq_length, min_seq_length = {"phonemes": 6}, 2
batch_size_dev = {"phonemes": 30}
eval_datasets = {"devtrain": {"class": "HDFDataset", "files": train["files"][:1]}}
num_epochs = 7
cleanup_old_models = {"keep_last_n": 1, "keep_best_n": 1, "keep": [2]}
""",
    "custom groups": PLAIN_HDF
    + """
def groups(*, model, optimizer_opts, **_):
    slow = tuple(optimizer_opts.pop("weight_decay_modules_blacklist", ["out"]))
    parts = [[p for name, p in model.named_parameters() if name.startswith(slow) == is_slow] for is_slow in (0, 1)]
    return [{"params": parts[0]}, {"params": parts[1], "learning_rate_multiplier": 0.1}]
optimizer = {"class": "RAdam", "param_groups_custom": groups, "weight_decay_modules_blacklist": ["conv"]}
save_interval, num_epochs = 2, 5
""",
    "amp": PLAIN_HDF
    + """
torch_amp, num_epochs, learning_rate_control, newbob_error_threshold = "bfloat16", 4, "newbob_abs", -9.0
apply_cleanup_old_models_to_optim_states, cleanup_old_models = True, {"keep_last_n": 2, "keep_best_n": 0, "keep": [1]}
""",
    "float64 with skipped updates": PLAIN_HDF
    + """
default_float_dtype, num_allowed_consec_invalid_gradient_steps, behavior_version = "float64", 1, 38
learning_rate_control, newbob_multi_num_epochs, newbob_relative_error_threshold = "newbob_multi_epoch", 2, -0.9
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    rf.get_run_ctx().mark_as_loss((model.out.bias * 0 + rf.get_run_ctx().step % 3).sqrt().sum(), "steep at 0")
""",
    "a class as the optimizer, and invalid gradients on both sides of an epoch's end": PLAIN_HDF
    + """
optimizer, num_allowed_consec_invalid_gradient_steps, num_epochs, max_seqs, batch_size = torch.optim.Adam, 1, 2, 23, 999
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    rf.get_run_ctx().mark_as_loss((model.out.bias * 0 + (rf.get_run_ctx().step not in (2, 3))).sqrt().sum(), "steep")
""",
    "chunks": PLAIN_HDF
    + """
chunking, min_chunk_size = ({"data": 9, "phonemes": 3}, {"data": 6, "phonemes": 2}), 0
batch_size = lambda *, epoch_continuous, **_: 60 + int(40 * epoch_continuous)
max_seqs = lambda *, epoch, **_: 4 * epoch
num_epochs = 2
""",
    "buckets": PLAIN_HDF
    + """
torch_batching = {"class": "BucketOrderingIterDataPipe", "buckets": [(8, 7), (17, 4)], "length_key": "data"}
num_epochs = 2
""",
    "own batcher of a stream": PLAIN_HDF
    + """
class Pairs(torch.utils.data.IterDataPipe):
    def __init__(self, dataset, *, train, **_):
        self.dataset, self.size = dataset, 2 if train else 3
    def __iter__(self):
        seqs = list(self.dataset)
        return (seqs[start : start + self.size] for start in range(0, len(seqs), self.size))
def some(seqs, *, rng, **_):
    return (seq for seq in seqs if rng.randint(2))
torch_batching, batching, num_epochs = Pairs, None, 2
train = {"class": "PostprocessingDataset", "dataset": train, "map_seq_stream": some}
""",
}
HANDED_OVER = ["adamw", "lion"]
FORWARD = 'task = "forward"\nload = {!r}'


@pytest.fixture(scope="module")
def runs(tmp_path_factory, corpus, real_returnn, one_thread):
    """Every run of real RETURNN, made in one go."""
    root = tmp_path_factory.mktemp("runs")
    theirs = [write_config(root / f"theirs {name}", corpus, changes) for name, changes in VARIANTS.items()]
    for name in HANDED_OVER:
        theirs.append(write_config(root / f"theirs first {name}", corpus, VARIANTS[name] + "num_epochs = 2"))
        theirs.append(run_here(write_config(root / f"ours first {name}", corpus, VARIANTS[name]), num_epochs=2))
    checkpoint = str(root / "ours first adamw/models/epoch.002.pt")
    theirs.append(write_config(root / "theirs forward", corpus, PLAIN_HDF + FORWARD.format(checkpoint)))
    run_oracle(real_returnn, "run", *theirs)
    return root


def assert_same_scores(ours, theirs):
    assert scores_of(ours) == {epoch: pytest.approx(scores, rel=1e-4) for epoch, scores in scores_of(theirs).items()}


@pytest.mark.parametrize("name", VARIANTS)
def test_training_gives_the_same_scores_and_files(runs, setup, name):
    ours, theirs = run_here(setup(VARIANTS[name])), runs / f"theirs {name}"
    assert_same_scores(ours, theirs)
    assert {file.name for file in (ours / "models").iterdir()} == {file.name for file in (theirs / "models").iterdir()}
    our_last, their_last = (max(read_learning_rates(run / "learning_rates").items())[1] for run in (ours, theirs))
    assert our_last.error.keys() == their_last.error.keys()
    for key in ("global_train_step", "global_train_step_end", "effective_learning_rate"):
        assert our_last.error[f":meta:{key}"] == their_last.error[f":meta:{key}"]


@pytest.mark.parametrize("name", HANDED_OVER)
def test_returnn_continues_our_training(runs, name):
    assert_same_scores(runs / f"ours first {name}", runs / f"theirs {name}")
    assert "Starting training at epoch 3" in (runs / f"ours first {name}/returnn.log").read_text()


@pytest.mark.parametrize("name", HANDED_OVER)
def test_we_continue_returnns_training(runs, tmp_path, name):
    folder = shutil.copytree(runs / f"theirs first {name}", tmp_path / "run")
    epochs = []
    run_here(folder, num_epochs=4, epoch_start=lambda *, epoch, **_: epochs.append(epoch))
    assert set(epochs) == {3, 4}
    assert_same_scores(folder, runs / f"theirs {name}")


def test_forward_gives_the_same_outputs_in_the_same_order(runs, setup):
    folder = run_here(setup(FORWARD.format(str(runs / "ours first adamw/models/epoch.002.pt"))))
    ours, theirs = np.load(folder / "outputs.npz"), np.load(runs / "theirs forward/outputs.npz")
    assert list(ours) == list(theirs)
    assert len(ours) == 25 * 4
    for key in ours:
        assert (ours[key].shape, ours[key].dtype) == (theirs[key].shape, theirs[key].dtype)
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-5)
