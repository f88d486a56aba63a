"""Under torchrun: runs the config of each folder in turn, in forks, so that torch is imported only once."""

import multiprocessing
import os
import sys

import torch._dynamo  # noqa: F401  # optimizers import it
from torch import distributed


def run(number):
    from returnn.__main__ import main

    sys.argv = ["rnn.py", "returnn.config", "++use_train_proc_manager", "False"]
    os.environ["MASTER_PORT"] = str(30000 + number)
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "False"
    sys.exit(main() if "returnn_runtime" in sys.modules else main(sys.argv))


if __name__ == "__main__":
    store = distributed.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
    for number, folder in enumerate(sys.argv[1:]):
        os.chdir(folder)
        process = multiprocessing.get_context("fork").Process(target=run, args=[number])
        process.start()
        process.join()
        assert process.exitcode in (0, 143), folder
        store.set(f"{number} {os.environ['RANK']}", "done")
        store.wait([f"{number} 0", f"{number} 1"])
