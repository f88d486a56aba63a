"""The paths that need a GPU. They are skipped on a machine without one."""

import signal

import numpy as np
import pytest
import torch
from dataset_corpus import batches_of
from setups import Setup
from tiny_setup import SUPPORT, parameters_of, run_here, run_oracle, scores_of, write_config, write_corpus

from returnn_runtime.batching import BatchLimits, Loader, Workers
from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.errors import Interrupted, TrainingError

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

# TensorFloat-32, which cuDNN uses by default, keeps only three digits.
ON_GPU = "device = 'gpu'\ntorch.backends.cudnn.allow_tf32 = False"

EXPERIMENT = """
from jobs.returnn import *
from sisyphus import tk

config = ReturnnConfig({"backend": "torch"}, python_prolog=open("prolog.py").read())
training = ReturnnTrainingJob(config, num_epochs=2, cpu_rqmt=1).add_alias("train")
average = AverageTorchCheckpointsJob(checkpoints=list(training.out_checkpoints.values()))
forward = ReturnnForwardJobV2(
    model_checkpoint=average.out_checkpoint, returnn_config=config, output_files=["outputs.npz"]
)
tk.register_output("outputs.npz", forward.add_alias("forward").out_files["outputs.npz"])
"""


def close_to(scores):
    """The GPU sums in another order, and CTC's gradient there differs from run to run."""
    return {epoch: pytest.approx(entries, rel=1e-3) for epoch, entries in scores.items()}


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    corpus = write_corpus(tmp_path_factory.mktemp("corpus"))
    return corpus, run_here(write_config(corpus / "gpu", corpus, ON_GPU))


def test_training_gives_the_cpus_scores(on_gpu, tmp_path):
    corpus, trained = on_gpu
    assert torch.cuda.get_device_name() in (trained / "learning_rates").read_text()
    assert scores_of(trained) == close_to(scores_of(run_here(write_config(tmp_path / "cpu", corpus))))


def test_training_gives_returnns_scores(on_gpu, real_returnn, tmp_path):
    corpus, trained = on_gpu
    folder = write_config(tmp_path / "returnn", corpus, ON_GPU + "\ncache_size = '0'")
    run_oracle(real_returnn, "run", folder)
    assert scores_of(trained) == close_to(scores_of(folder))


@pytest.mark.parametrize(("first", "second"), [("gpu", "gpu"), ("gpu", "cpu"), ("cpu", "gpu")])
def test_a_training_goes_on_from_either_device(on_gpu, tmp_path, first, second):
    corpus, trained = on_gpu
    folder = write_config(tmp_path / "resumed", corpus, ON_GPU)
    begun = parameters_of(run_here(folder, device=first, num_epochs=2), epoch=2)
    assert scores_of(run_here(folder, device=second)) == close_to(scores_of(trained))
    assert parameters_of(folder, epoch=2) == begun


def test_forward_gives_the_cpus_outputs(on_gpu):
    _, trained = on_gpu
    gpu, cpu = (
        dict(np.load(run_here(trained, task="forward", device=name) / "outputs.npz")) for name in ("gpu", "cpu")
    )
    assert gpu.keys() == cpu.keys() and gpu
    for name, array in cpu.items():
        np.testing.assert_allclose(gpu[name], array, atol=1e-4)


@pytest.mark.parametrize(
    "wrap", [dict, lambda inner: {"class": "MultiProcDataset", "dataset": inner, "num_workers": 2}]
)
def test_batches_wait_in_pinned_memory(wrap):
    inputs = ExternData({"data": {"dim": 9}}, torch.device("cuda"))
    spec, limits = wrap({"class": "Task12AXDataset", "num_seqs": 200}), BatchLimits(max_seqs=2)
    with Workers(2, has_lead=True) as workers, Loader(spec, limits, workers=workers, prepare=inputs.stage) as loader:
        arrived = [(batch.data["data"].is_pinned(), inputs.fill(batch)["data"].raw_tensor) for batch in loader.epoch(1)]
    assert [(True, batch["data"]) for batch in batches_of(spec, 1, {"max_seqs": 2})] == [
        (is_pinned, tensor.tolist()) for is_pinned, tensor in arrived
    ]


def test_steps_do_not_wait_for_the_gpu(on_gpu, tmp_path):
    changes = """
def train_step(*, model, extern_data, **_):
    torch.cuda.set_sync_debug_mode("error" if 1 < rf.get_run_ctx().step < 7 else "default")
    letters = extern_data["data"]
    loss = -model(letters.raw_tensor).mean(-1)
    rf.get_run_ctx().mark_as_loss(loss, "smooth", dims=letters.dims, use_normalized_loss=True)
num_epochs, dev, gradient_clip_global_norm, log_grad_norm = 1, None, 1.0, True
"""
    gpu, cpu = (write_config(tmp_path / name, on_gpu[0], ON_GPU + changes) for name in ("gpu", "cpu"))
    assert scores_of(run_here(gpu)) == close_to(scores_of(run_here(cpu, device="cpu")))


@pytest.mark.parametrize("amp", ["float16", "bfloat16"])
def test_amp_with_dropout_goes_on_within_an_epoch(on_gpu, tmp_path, amp):
    changes = f"{ON_GPU}\ntorch_amp, dropout, grad_scaler = {amp!r}, 0.3, {{'growth_interval': 3}}"
    unbroken, folder = (write_config(tmp_path / name, on_gpu[0], changes) for name in ("unbroken", "resumed"))

    def stopping(*, learning_rate, global_train_step, **_):
        if global_train_step == 11:
            signal.raise_signal(signal.SIGTERM)
        return learning_rate

    with pytest.raises(Interrupted):
        run_here(folder, dynamic_learning_rate=stopping)
    assert scores_of(run_here(folder)) == close_to(scores_of(run_here(unbroken)))


def test_a_late_score_still_names_its_own_step(on_gpu, tmp_path):
    changes = "\ndynamic_learning_rate = lambda global_train_step, **_: float('nan' if global_train_step == 3 else 0)"
    with pytest.raises(TrainingError, match="Epoch 1, step 4 "):
        run_here(write_config(tmp_path / "run", on_gpu[0], ON_GPU + changes))


def test_jobs_take_the_gpu_unasked_and_the_check_does_not(on_gpu, tmp_path):
    setup = Setup(tmp_path / "setup")
    setup.write("settings.py", "JOB_AUTO_CLEANUP = False")
    setup.write(
        "prolog.py", (SUPPORT / "tiny_config.py").read_text().replace('globals()["corpus"]', repr(str(on_gpu[0])))
    )
    setup.write("config.py", EXPERIMENT)
    assert "2 ok" in setup.merope("check")
    setup.merope("run", timeout=300)
    for name in ("train", "forward"):
        assert "parameters on cuda:0" in setup.read(f"alias/{name}/log.run.1")
