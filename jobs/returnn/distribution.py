"""How a training is spread over several processes and nodes."""

from __future__ import annotations

from dataclasses import dataclass

from jobs.returnn import launch
from jobs.returnn.launch import Command, Location
from sisyphus import tk


@dataclass(frozen=True)
class Distribution:
    launcher: str
    processes: int | None
    nodes: int | None

    @property
    def per_node(self) -> int:
        return (self.processes or 1) // (self.nodes or 1)

    def check(self, root: Location | None) -> None:
        processes, nodes, launcher = self.processes, self.nodes, self.launcher
        if launcher not in ("torchrun", "mpirun"):
            raise ValueError(f'distributed_launch_cmd must be "torchrun" or "mpirun", not {launcher!r}.')
        if (processes or nodes) and root is None:
            raise ValueError(
                "The bundled runtime trains in one process. "
                "Leave out horovod_num_processes and multi_node_slots, or name a RETURNN checkout in returnn_root."
            )
        if nodes and (not processes or processes % nodes):
            raise ValueError(f"horovod_num_processes={processes} must be a multiple of multi_node_slots={nodes}.")
        if nodes and nodes > 1 and launcher == "torchrun":
            raise ValueError('torchrun is started on one node only. multi_node_slots needs the launcher "mpirun".')

    def command(self, python: Location | None, root: Location | None, config_file: tk.Path, *, cpus: float) -> Command:
        """`cpus` are those of one node."""
        processes = self.processes
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes}", "--tee=3"]
        command = launch.runtime_command(
            python,
            root,
            config_file,
            threads=cpus / self.per_node,
            launcher=torchrun if processes and self.launcher == "torchrun" else (),
        )
        if processes and self.launcher == "mpirun":
            exports = [word for name in command.environment for word in ("-x", name)]
            command.arguments[:0] = ["mpirun", "-np", str(processes), "-bind-to", "none", "-map-by", "slot", *exports]
        return command
