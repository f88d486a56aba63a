"""Tiny corpora and configs for the runtime's tests, and ways to run them."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from returnn_runtime.config import Config
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter
from returnn_runtime.formats.learning_rates import read_learning_rates

SUPPORT = Path(__file__).parent


def write_words(path, count, seed):
    """Sequences of letters whose phonemes follow from every third letter."""
    random = np.random.default_rng(seed)
    with SimpleHDFWriter(path, dim=12, ndim=1, extra_type={"phonemes": (8, 1, "int32")}) as writer:
        for number in range(count):
            letters = random.integers(0, 12, (1, random.integers(4, 20)), dtype=np.int32)
            writer.insert_batch(letters, [letters.size], [f"w{seed}-{number}"], {"phonemes": letters[:, ::3] % 7 + 1})
    return str(path)


def write_corpus(folder):
    for number, count in enumerate([30, 12, 45, 20, 28]):
        write_words(folder / f"train{number}.hdf", count, number)
    write_words(folder / "dev.hdf", 25, 99)
    return folder


def write_config(folder, corpus, changes="", template="tiny_config.py"):
    folder.mkdir(exist_ok=True)
    text = (SUPPORT / template).read_text().replace('globals()["corpus"]', repr(str(corpus)))
    (folder / "returnn.config").write_text(f"#!rnn.py\n{text}\n{textwrap.dedent(changes)}")
    return folder


def run_here(folder, **settings):
    """Run the config of `folder` in this process, which saves importing torch."""
    from returnn_runtime.engine.tasks import run_task

    with contextlib.chdir(folder):
        config = Config()
        config.load(["returnn.config"])
        config.update(settings)
        run_task(config)
    return folder


def run_oracle(real_returnn, *arguments, script="returnn_oracle.py"):
    environment = {**os.environ, "PYTHONPATH": str(real_returnn), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, SUPPORT / script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


def scores_of(folder):
    epochs = read_learning_rates(folder / "learning_rates")
    return {epoch: {"rate": data.learning_rate, **data.scores} for epoch, data in epochs.items()}


def parameters_of(folder, epoch=4):
    import torch

    return {name: value.tolist() for name, value in torch.load(folder / f"models/epoch.{epoch:03}.pt")["model"].items()}
