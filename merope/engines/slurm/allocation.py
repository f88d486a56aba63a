"""Where a worker that Slurm has started finds itself."""

from __future__ import annotations

import os
from dataclasses import dataclass

HOSTS_VARIABLE = "MEROPE_HOSTS"  # the allocation's nodes, one a line
WARNING_VARIABLE = "MEROPE_WARNING_SIGNAL"  # the number of the signal that comes shortly before the time limit

_SLURMS = ("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURMD_NODENAME")


@dataclass(frozen=True, kw_only=True)
class Allocation:
    id: str
    restarts: int
    node: int  # the number of this one
    nodes: int
    variables: dict[str, str]  # those that a task sees even if its environment is cleaned

    @classmethod
    def of_this_process(cls) -> Allocation:
        """A container may hide the variables. The worker is then taken to be alone."""
        get = os.environ.get
        variables = {name: os.environ[name] for name in (*_SLURMS, HOSTS_VARIABLE, WARNING_VARIABLE) if get(name)}
        restarts = get("SLURM_RESTART_COUNT", "0")
        return cls(
            id="_".join(filter(None, (get("SLURM_ARRAY_JOB_ID"), get("SLURM_ARRAY_TASK_ID")))),
            restarts=int(restarts),
            node=int(get("SLURM_PROCID", "0")),
            nodes=int(get("SLURM_NTASKS", "1")),
            variables={**variables, "SLURM_RESTART_COUNT": restarts},
        )
