"""Runs the config of the current folder to its end, with SIGKILL at random instants. Prints how many there were."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import torch
import torch._dynamo  # imported once, for all forks
from tiny_setup import run_here

import returnn_runtime.datasets.hdf
import returnn_runtime.engine.tasks  # noqa: F401


def steps_done():
    return os.path.getsize("steps") if os.path.exists("steps") else 0


if __name__ == "__main__":
    torch.set_num_threads(1)
    pick, kills = random.Random(0), 0
    while True:
        before = steps_done()
        trainer = multiprocessing.get_context("fork").Process(target=run_here, args=[Path.cwd()])
        trainer.start()
        wanted = before + pick.randint(1, 24)  # bytes: up to about 8 steps
        while trainer.is_alive() and steps_done() < wanted:
            time.sleep(0.001)
        time.sleep(pick.random() * 0.03)
        trainer.kill()
        trainer.join()
        if trainer.exitcode >= 0:
            print(kills)
            raise SystemExit(trainer.exitcode)
        kills += 1
