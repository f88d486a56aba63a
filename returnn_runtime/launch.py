"""Trains on several ranks: `python -m returnn_runtime.launch --processes N CONFIG [++key value ...]`.

It runs torchrun, but passes signals to the ranks itself, since torchrun would end them before they have saved.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.supervisor.under_launcher import NOTES_VARIABLE, PASSED_SIGNALS, die_with_parent, noted_signal

_POLL_SECONDS = 0.05
_MEETING_SECONDS = 600
_STEP_VARIABLES = ("JOB_ID", "RESTART_COUNT", "STEP_ID")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m returnn_runtime.launch", description=__doc__)
    parser.add_argument("--processes", type=int, required=True, help="the ranks on each node")
    parser.add_argument("--nodes", type=int, default=1, help="more than 1 needs srun, with one task on each node")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="CONFIG [++key value ...]")
    arguments = parser.parse_args()
    if min(arguments.processes, arguments.nodes) < 1 or not arguments.command:
        parser.error("name a config, and at least one process and node")
    if arguments.nodes > 1 and os.environ.get("SLURM_NTASKS") != str(arguments.nodes):
        parser.error(f"--nodes {arguments.nodes} needs srun --nodes {arguments.nodes} --ntasks-per-node 1")
    signals: list[int] = []
    for number in PASSED_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    with _meeting_place(arguments.nodes, signals) as flags, tempfile.TemporaryDirectory() as notes:
        torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={arguments.processes}", *flags]
        command = [sys.executable, *torchrun, "-m", "returnn_runtime", *arguments.command]
        status = _run(command, notes, signals)
        # After a failure torchrun stops the other ranks itself, which is no interruption.
        stopped_by = noted_signal(notes) if status == 0 else next(iter(signals), None)
    return 128 + stopped_by if stopped_by else status if status >= 0 else 128 - status


def _run(command: list[str], notes: str, signals: list[int]) -> int:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_SIGNALS)  # inherited, and lifted by each rank
    torchrun = subprocess.Popen(command, env={**os.environ, NOTES_VARIABLE: notes}, preexec_fn=die_with_parent)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    passed_on = 0
    while torchrun.poll() is None:
        for number in signals[passed_on:]:
            passed_on += 1
            if not (ranks := psutil.Process(torchrun.pid).children()):
                torchrun.kill()
            for rank in ranks:
                with suppress(psutil.NoSuchProcess):
                    rank.send_signal(number)
        time.sleep(_POLL_SECONDS)
    return torchrun.returncode


@contextmanager
def _meeting_place(nodes: int, signals: list[int]) -> Iterator[list[str]]:
    """torchrun's flags. The first node names its address in a file in the current folder, which all nodes must see."""
    if nodes == 1:
        yield ["--master-addr=127.0.0.1", f"--master-port={_free_port()}"]
        return
    node, step = os.environ["SLURM_PROCID"], [os.environ.get(f"SLURM_{name}", "0") for name in _STEP_VARIABLES]
    file = Path(f".first-node.{'.'.join(step)}")
    if node == "0":
        with atomic_path(file) as partial:
            partial.write_text(f"--master-addr={socket.gethostname()} --master-port={_free_port()}")
    deadline = time.monotonic() + _MEETING_SECONDS
    while file.name not in os.listdir() and not signals:  # a listing, as NFS remembers that a name was missing
        if time.monotonic() > deadline:
            raise SystemExit(f"{file.absolute()} has not appeared. Is this folder shared by all nodes?")
        time.sleep(_POLL_SECONDS)
    try:
        yield [] if signals else [f"--nnodes={nodes}", f"--node-rank={node}", *file.read_text().split()]
    finally:
        if node == "0":
            file.unlink()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


if __name__ == "__main__":
    sys.exit(main())
