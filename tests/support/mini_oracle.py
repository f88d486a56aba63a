"""Runs the config of each folder on MiniReturnn. Runs as a script, with a checkout on PYTHONPATH."""

import multiprocessing
import os
import sys

import returnn

assert "returnn_runtime" not in returnn.__file__


def run(folder):
    from returnn.__main__ import main

    os.chdir(folder)
    main(["rnn.py", "returnn.config"])


if __name__ == "__main__":
    sys.path.append(os.path.join(sys.prefix, "originals"))
    import torch._dynamo  # noqa: F401  # once for all runs, which are forks; each optimizer imports it

    for folder in sys.argv[1:]:
        process = multiprocessing.get_context("fork").Process(target=run, args=[folder])
        process.start()
        process.join()
        assert process.exitcode == 0, folder
