"""How a training is spread over several processes and nodes."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from jobs.returnn import launch
from jobs.returnn.launch import Command, Location
from sisyphus import tk


@dataclass(frozen=True)
class Distribution:
    launcher: str
    processes: int | None
    nodes: int | None

    @classmethod
    def of(cls, launcher: str, processes: int | None, nodes: int | None, ranks: Any) -> Distribution:
        """``ranks`` is the short form of the two counts that i6_core has."""
        if ranks is not None:
            counts = ranks if isinstance(ranks, tuple | list) else (1, ranks)
            if processes or nodes or len(counts) != 2 or not all(isinstance(n, int) and n > 0 for n in counts):
                raise ValueError(
                    "ranks must be a number, or (nodes, ranks on each), without horovod_num_processes and "
                    f"multi_node_slots, but is {ranks!r}."
                )
            processes = total if (total := counts[0] * counts[1]) > 1 else None
            nodes = counts[0] if counts[0] > 1 else None
        return cls(launcher, processes, nodes)

    @property
    def per_node(self) -> int:
        return (self.processes or 1) // (self.nodes or 1)

    @property
    def is_first_node(self) -> bool:
        """A task of several nodes runs on each."""
        return (self.nodes or 1) == 1 or os.environ.get("SLURM_PROCID", "0") == "0"

    def check(self, root: Location | None) -> None:
        processes, nodes, launcher = self.processes, self.nodes, self.launcher
        if launcher not in ("torchrun", "mpirun"):
            raise ValueError(f'distributed_launch_cmd must be "torchrun" or "mpirun", not {launcher!r}.')
        if nodes and (not processes or processes % nodes):
            raise ValueError(f"horovod_num_processes={processes} must be a multiple of multi_node_slots={nodes}.")
        if processes and root is None and launcher != "torchrun":
            raise ValueError('The bundled runtime is started by "torchrun". Leave out distributed_launch_cmd.')
        if nodes and nodes > 1 and root is not None and launcher == "torchrun":
            raise ValueError(
                'With a returnn_root, torchrun is started on one node only. Leave it out, or use "mpirun".'
            )

    def command(self, python: Location | None, root: Location | None, config_file: tk.Path, *, cpus: float) -> Command:
        """`cpus` are those of one node."""
        processes, launcher = self.processes, []
        if processes and root is None:
            launcher = ["-m", "returnn_runtime.launch", f"--processes={self.per_node}", f"--nodes={self.nodes or 1}"]
        elif processes and self.launcher == "torchrun":
            launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes}", "--tee=3"]
        command = launch.runtime_command(python, root, config_file, threads=cpus / self.per_node, launcher=launcher)
        if processes and self.launcher == "mpirun":
            exports = [word for name in command.environment for word in ("-x", name)]
            command.arguments[:0] = ["mpirun", "-np", str(processes), "-bind-to", "none", "-map-by", "slot", *exports]
        return replace(command, takes_warning=root is None)
