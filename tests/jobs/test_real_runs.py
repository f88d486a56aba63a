"""One experiment through the real manager, on each runtime and with no setting for restarts or the file cache."""

import json
import tempfile
from functools import partial
from pathlib import Path

import pytest
from tiny_setup import SUPPORT, run_here, scores_of, write_config, write_corpus

# RETURNN would start a process for each sub-epoch of the tiny config's own dataset.
DATA = """
train = shard([f"{corpus}/train0.hdf"], ordering="random")
cache_size = "0"
"""

CODE = """
import signal, time
del file_cache_opts

def epoch_start(*, epoch, dataset_name, **_):
    if (epoch, dataset_name) == (2, "train"):
        if not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        while not os.path.exists(f"{home}/output/early"):
            time.sleep(0.05)

class WriteBias(ForwardCallbackIface):
    def init(self, *, model):
        with open("output.hdf", "w") as file:
            print(model.out.bias.tolist(), file=file)

forward_callback = WriteBias
"""

EXPERIMENT = """
from jobs.returnn import *
from sisyphus import gs, tk

def py(num_epochs):
    config = ReturnnConfig({"backend": "torch"}, {"home": gs.BASE_DIR}, python_prolog=open("prolog.py").read())
    cleaning = ReturnnConfig({}, {"cleanup_old_models": {"keep_last_n": 1, "keep_best_n": 0, "keep": []}})
    cleaning.update(config)
    training = ReturnnTrainingJob(cleaning, num_epochs=num_epochs, cpu_rqmt=1, mem_rqmt=1).add_alias("train")
    tk.register_output("scores", training.out_learning_rates)
    best = GetBestPtCheckpointJob(training.out_model_dir, training.out_learning_rates, "dev_loss_ctc")
    tk.register_output("best", best.out_epoch)
    early = ReturnnForwardJob(training.out_checkpoints[1], config, cpu_rqmt=1, mem_rqmt=1)
    tk.register_output("early", early.out_default_hdf)
    average = AverageTorchCheckpointsJob(checkpoints=[training.out_checkpoints[epoch] for epoch in (1, 2)])
    average.rqmt["mem"] = 1
    late = ReturnnForwardJobV2(
        model_checkpoint=average.out_checkpoint, returnn_config=config, output_files=["output.hdf"]
    )
    tk.register_output("average", late.out_files["output.hdf"])
"""


@pytest.fixture
def short_tmpdir():
    """RETURNN puts sockets there, whose paths have a limit."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.mark.parametrize("runtime", ["bundled", "returnn"])
def test_restart_cache_early_checkpoint_cleanup_average_and_more_epochs(
    setup, tmp_path, short_tmpdir, request, runtime
):
    import torch

    corpus = write_corpus(tmp_path)
    if runtime == "returnn":
        root, packages = (str(request.getfixturevalue(name)) for name in ("returnn_checkout", "real_returnn"))
        setup.settings(f"RETURNN_ROOT = {root!r}\nDEFAULT_ENVIRONMENT_SET['PYTHONPATH'] = {packages!r}")
    tiny = (SUPPORT / "tiny_config.py").read_text().replace('globals()["corpus"]', repr(str(corpus)))
    setup.write("prolog.py", tiny + DATA + CODE)
    setup.write("config.py", EXPERIMENT)
    environment = {"TMPDIR": str(short_tmpdir)}
    setup.merope("run", "config.py(2)", env=environment, timeout=400)

    assert (setup / "alias/train/work/killed").exists() and "Started again" not in setup.read("alias/train/log.run.1")
    assert ("RETURNN starting up" in setup.read("alias/train/log.run.1")) == (runtime == "returnn")
    assert [copy.read_bytes() for copy in short_tmpdir.rglob("train0.hdf")] == [(corpus / "train0.hdf").read_bytes()]
    models = setup / "alias/train/output/models"
    first, second = (torch.load(models / f"epoch.00{epoch}.pt")["model"]["out.bias"] for epoch in (1, 2))
    assert json.loads(setup.read("output/early")) == first.tolist()
    assert json.loads(setup.read("output/average")) == ((first + second) / 2).tolist()

    setup.merope("shortcut", "clean_jobs", "config.py(2)")
    assert "1 job stale" in setup.merope("continue", "train", "config.py(3)", "--yes")
    assert "Ran 2 jobs" in setup.merope("run", "config.py(3)", env=environment, timeout=400)
    assert not (setup / "alias/train/work/killed").exists()  # epoch 2 was not trained again
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # as in the job, or sums are rounded differently
    unbroken = scores_of(run_here(write_config(tmp_path / "unbroken", corpus, DATA), num_epochs=3))
    tolerance = {"rel": 0, "abs": 0} if runtime == "bundled" else {"rel": 1e-4}
    expected = {epoch: pytest.approx(scores, **tolerance) for epoch, scores in unbroken.items()}
    assert scores_of(setup / "alias/train/output") == expected
    assert int(setup.read("output/best")) == min(unbroken, key=lambda epoch: unbroken[epoch]["dev_loss_ctc"])
