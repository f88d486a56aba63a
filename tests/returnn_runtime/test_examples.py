"""The examples of the runtime alone."""

import runpy
import shutil
from pathlib import Path

import torch
from tiny_setup import parameters_of, run_here

from returnn_runtime.config import get_global_config
from returnn_runtime.formats.learning_rates import read_learning_rates

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_gan_learns_the_whole_ring(tmp_path, one_thread):
    shutil.copy(EXAMPLES / "gan.config", tmp_path / "returnn.config")
    models = []
    run_here(tmp_path, device="cpu", data_workers=0, load_model_post_hooks=[lambda model, **_: models.append(model)])
    scores = read_learning_rates(tmp_path / "gan/learning_rates")
    assert scores[5].error["train_loss_off_the_ring"] < 0.2 < scores[1].error["train_loss_off_the_ring"]
    points = models[0].generator(torch.randn(4000, 8)).detach()
    assert torch.histc(torch.atan2(*points.T), bins=8, min=-torch.pi, max=torch.pi).min() > 250


def test_a_loop_of_one_s_own_learns_resumes_and_keeps_the_best(tmp_path, one_thread):
    main = runpy.run_path(EXAMPLES / "own_loop.py")["main"]
    main(tmp_path / "unbroken/models", 5)
    for epochs in (2, 5):
        main(tmp_path / "resumed/models", epochs)
    assert get_global_config(raise_exception=False) is None
    assert parameters_of(tmp_path / "resumed", 5) == parameters_of(tmp_path / "unbroken", 5)
    scores = [
        data.error["dev_loss_ce"] for data in read_learning_rates(tmp_path / "resumed/models/learning_rates").values()
    ]
    assert scores[-1] < scores[0] / 2
    assert not (tmp_path / "resumed/models/epoch.001.pt").exists()
