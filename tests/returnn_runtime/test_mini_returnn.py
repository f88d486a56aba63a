"""Configs that were written for MiniReturnn."""

import json
import shutil

import numpy as np
import pytest
import torch
from tiny_setup import parameters_of, run_here, run_oracle, scores_of, write_config

from returnn_runtime.datasets import init_dataset
from returnn_runtime.errors import ConfigError, Interrupted, TrainingError
from returnn_runtime.mini.context import get_run_ctx

VARIANTS = {
    "plain": "",
    "updates": """
        gradient_clip_norm, gradient_clip, accum_grad_multiple_step, batch_drop_last = 0.3, 0.2, 2, True
        gradient_noise, batching, extern_data = 0.5, "random", {"stale": {"dim": 1}}
        max_seq_length, cleanup_old_models, num_epochs = {"letters": 17}, {"keep_best_n": 0}, 6
        """,
    "workers and chunks": """
        num_workers_per_gpu, num_epochs, batch_drop_last = 2, 2, True
        streams = {"letters": {"size": 9, "step": 6}, "phonemes": {"size": 3, "step": 2}}
        chunking_options = {"chunk_streams": {key: own | {"min_chunk_size": 1} for key, own in streams.items()}}
        """,
    "amp": 'torch_amp_options, num_epochs = {"dtype": "bfloat16"}, 2',
}
FORWARD = 'task, load = "forward", "../plain/models/epoch.004.pt"'
RELOADED = 'load, num_epochs = "../plain/models/epoch.004", 1'


@pytest.fixture
def mini(tmp_path, corpus, one_thread):
    return lambda changes="", name="run": write_config(tmp_path / name, corpus, changes, template="mini_config.py")


def assert_same_scores(ours, theirs, rel=1e-4):
    expected = scores_of(theirs)
    assert list(scores_of(ours)) == list(expected)
    for epoch, scores in scores_of(ours).items():
        assert {key: scores[key] for key in expected[epoch]} == pytest.approx(expected[epoch], rel=rel)


def outputs_of(folder):
    with init_dataset({"class": "HDFDataset", "files": [str(folder / "output.hdf")]}) as dataset:
        return {seq.tag: seq.features["data"] for seq in dataset.select(1)}


def test_whole_runs_equal_mini_returnn_s(mini, mini_returnn_checkout, tmp_path):
    cases = VARIANTS | {"forward": FORWARD, "reloaded": RELOADED, "begun": "num_epochs = 2"}
    for side in ("ours", "theirs"):
        (tmp_path / side).mkdir()
    theirs = {name: mini(changes, f"theirs/{name}") for name, changes in cases.items()}
    run_oracle(mini_returnn_checkout, *theirs.values(), script="mini_oracle.py")
    shutil.copytree(theirs["begun"], tmp_path / "continued")
    ours = {name: run_here(mini(changes, f"ours/{name}")) for name, changes in cases.items()}

    for name in cases.keys() - {"forward"}:
        assert_same_scores(ours[name], theirs[name], rel=2e-2 if name == "amp" else 1e-4)
        files = [sorted(file.name for file in (side[name] / "models").iterdir()) for side in (ours, theirs)]
        assert [file for file in files[0] if "opt" not in file] == [file for file in files[1] if "opt" not in file]
    assert_same_scores(run_here(tmp_path / "continued", num_epochs=4), theirs["plain"])
    seen = [json.loads((side["forward"] / "seen.json").read_text()) for side in (ours, theirs)]
    assert seen[0] == seen[1]
    for tag, expected in outputs_of(theirs["forward"]).items():
        np.testing.assert_allclose(outputs_of(ours["forward"])[tag], expected, atol=1e-4)


def test_a_training_equals_the_same_loop_written_by_hand(mini):
    recording = """
        batches, marked = [], train_step
        def train_step(*, model, data, run_ctx, **_):
            batches.append(data)
            marked(model=model, data=data, run_ctx=run_ctx)
            run_ctx.mark_as_loss(model.out.bias.sum(), "rare", inv_norm_factor=torch.tensor(run_ctx.global_step % 2))
            if run_ctx.global_step == 0:
                torch.save(model.state_dict(), "first.pt")
            torch.save(batches, "batches.pt")
        dev, eval_datasets, num_epochs, gradient_clip_norm = None, {}, 1, 0.3
        """
    folder = run_here(mini(recording))
    weights = {name: value.requires_grad_() for name, value in torch.load(folder / "first.pt").items()}
    optimizer, sums = torch.optim.AdamW(weights.values(), lr=0.01, weight_decay=0.5), np.zeros(2)
    for data in torch.load(folder / "batches.pt"):
        hidden = torch.layer_norm(
            weights["embed.weight"][data["letters"]], [16], weights["norm.weight"], weights["norm.bias"]
        )
        log_probs, counts = (
            (hidden @ weights["out.weight"].T + weights["out.bias"]).log_softmax(-1),
            data["phonemes:size1"],
        )
        ctc = torch.nn.functional.ctc_loss(
            log_probs.transpose(0, 1), data["phonemes"], data["letters:size1"], counts, 0, "sum", zero_infinity=True
        )
        (ctc / counts.sum() - 0.1 * log_probs.mean() + weights["out.bias"].sum()).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.3)
        optimizer.step()
        optimizer.zero_grad()
        sums += ctc.item(), counts.sum().item()
    for name, trained in parameters_of(folder, 1).items():
        np.testing.assert_allclose(trained, weights[name].detach(), atol=1e-5)
    assert scores_of(folder)[1]["ctc"] == scores_of(folder)[1]["train_loss_ctc"] == pytest.approx(sums[0] / sums[1])


def test_forward_gives_hooks_and_steps_one_context_and_the_data_in_order(mini):
    run_here(mini(name="plain"))
    folder = run_here(mini(FORWARD + "\nbatch_drop_last = True"))
    first, *batches = json.loads((folder / "seen.json").read_text())
    assert first == [torch.load(folder / "../plain/models/epoch.004.pt")["step"], True, "forward_step", "cpu"]
    assert [tag for batch in batches for tag in batch["seq_tag"]] == [f"w99-{number}" for number in range(25)]
    assert [place for batch in batches for place in batch["seq_idx"]] == list(range(25))
    assert batches[0]["letters:size0"] == ["torch.int64", len(batches[0]["seq_tag"])]
    for probabilities in outputs_of(folder).values():  # from the model that the hook has put in
        np.testing.assert_allclose(probabilities.sum(-1), 1, atol=1e-5)
    with pytest.raises(ConfigError, match="only for a step that takes"):
        get_run_ctx()


def test_a_stopped_training_goes_on_exactly(mini):
    stopping = """
        import os, signal
        marked = train_step
        def train_step(*, model, data, run_ctx, **_):
            marked(model=model, data=data, run_ctx=run_ctx)
            if run_ctx.global_step == 11 and model.training:
                os.kill(os.getpid(), signal.SIGUSR1)
        chunking_options = {"chunk_streams": {"letters": {"size": 12, "step": 4}}, "random_chunk_start": True}
        """
    with pytest.raises(Interrupted):
        run_here(folder := mini(stopping))
    unbroken = run_here(mini(stopping.replace("== 11", "== -1"), "unbroken"))
    assert parameters_of(run_here(folder)) == parameters_of(unbroken)
    fixed = run_here(mini(stopping.replace("== 11", "== -1").replace("True", "False"), "fixed"))
    assert parameters_of(fixed) != parameters_of(unbroken)


def test_load_may_lack_parameters_if_the_config_says_so(mini):
    saved = torch.load(run_here(mini("num_epochs = 1", "plain")) / "models/epoch.001.pt")
    del saved["model"]["norm.bias"]
    folder = mini('load, num_epochs, learning_rates = "part", 1, [0.0]')
    torch.save(saved, folder / "part.pt")
    with pytest.raises(Exception, match=r"norm\.bias"):
        run_here(folder)
    trained = parameters_of(run_here(folder, load_ignore_missing_vars=True), 1)
    assert trained["out.weight"] == saved["model"]["out.weight"].tolist()


def test_gradients_that_stay_invalid_end_the_run(mini):
    broken = """
        def train_step(*, model, data, run_ctx, **_):
            run_ctx.mark_as_loss((model.out.bias * 0).sum().sqrt(), "root")
        gradient_clip_norm = 1.0
        """
    with pytest.raises(TrainingError, match="update number 3 in a row"):
        run_here(mini(broken))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("CustomEngine = object", "custom_training_step"),
        ('task, forward = "forward", None', r'config\["forward"\] must be set'),
        ('chunking_options = {"chunk_streams": {"letters": {"size": 4}}}', r'\["letters"\]\["step"\] is not set'),
        ("train_step = lambda *, model, data, run_ctx: run_ctx.mark_as_loss(data['letters'], 'x')", "Pass its sum"),
    ],
)
def test_mistakes_are_named(mini, changes, message):
    with pytest.raises(ConfigError, match=message):
        run_here(mini(changes))
