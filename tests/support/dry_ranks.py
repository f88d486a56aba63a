"""Two gloo ranks with unequal numbers of batches. Runs as a script."""

import logging
import multiprocessing
import os
import sys

from torch import distributed

from returnn_runtime.batching import BatchLimits, Loader
from returnn_runtime.batching.ranks import until_any_is_dry


def run(rank, rendezvous, file):
    distributed.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
    with Loader(file, BatchLimits(max_seqs=(2, 5)[rank])) as loader:
        logging.info("rank %d took %d steps", rank, len(list(until_any_is_dry(loader.epoch(1)))))
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
    ranks = [multiprocessing.get_context("fork").Process(target=run, args=(n, *sys.argv[1:])) for n in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
