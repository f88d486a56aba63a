"""Asks real RETURNN. Runs as a script, with RETURNN on PYTHONPATH."""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import returnn

assert "returnn_runtime" not in returnn.__file__


def run(*folders):
    """Run each folder's config, in a fork of its own, so that torch is imported only once."""
    import torch._dynamo  # noqa: F401  # optimizers import it

    from returnn.__main__ import main

    for folder in folders:
        os.chdir(folder)
        process = multiprocessing.get_context("fork").Process(target=main, args=(["rnn.py", "returnn.config"],))
        process.start()
        process.join()
        assert process.exitcode == 0, folder


def answer(questions, answers):
    """Apply the functions below to lists of arguments."""
    asked = json.loads(Path(questions).read_text())
    Path(answers).write_text(json.dumps([globals()[name](*arguments) for name, *arguments in asked]))


def bins(sizes, count):
    from returnn.datasets.distrib_files import DistributeFilesDataset

    named = {str(index): size for index, size in enumerate(sizes)}
    found = DistributeFilesDataset._distribute_evenly_by_size(num_bins=count, file_sizes=named, files_order=list(named))
    return [list(map(int, names)) for names in found]


def rates(settings, scores):
    from returnn.config import Config
    from returnn.learning_rate_control import load_learning_rate_control_from_config

    control, found = load_learning_rate_control_from_config(Config(settings)), []
    for epoch, errors in enumerate(scores, 1):
        found.append(control.get_learning_rate_for_epoch(epoch))
        control.set_epoch_error(epoch, errors)
    return found


def write(path, code):
    import numpy as np

    from returnn.datasets.hdf import SimpleHDFWriter

    exec(code, {"SimpleHDFWriter": SimpleHDFWriter, "np": np, "path": path})


def encoded(expression):
    from returnn import tensor
    from sisyphus.hash import sis_hash_helper

    return sis_hash_helper(eval(expression, vars(tensor))).decode()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
