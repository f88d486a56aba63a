"""The engine for Slurm."""

from __future__ import annotations

import enum
import hashlib
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from merope.engines.queues import Batch, Cause, Listed, QueueEngine
from merope.engines.slurm import answers, commands, script
from merope.engines.slurm.allocation import HOSTS_VARIABLE
from merope.errors import SetupError
from merope.requirements import Requirements, in_standard_units

_LONGEST_NAME = 200


class SlurmEngine(QueueEngine):
    """Submits each task as a job array. The arguments up to `job_name_mapping` are Sisyphus's.

    :param default_rqmt: for the keys that a task's `rqmt` leaves out.
    :param gateway: a host on which to call Slurm's commands, through ssh.
    :param has_memory_resource: False for a cluster that takes no requests for memory.
    :param auto_clean_eqw: has no effect.
    :param ignore_jobs: jobs that are stuck in Slurm and count as gone, such as `"123.1"`.
    :param memory_allocation_type: whether `mem` is meant for each node or for each core.
    :param job_name_mapping: changes `<job id>.<task>` on its way to a name in the queue.
    :param has_gpus: False for a cluster without any, so that jobs that can choose take the CPU.
    :param poll_seconds: between two calls of `squeue`.
    :param command_seconds: how long one of Slurm's commands may take.
    :param outage_seconds: how long a run waits for a Slurm that does not answer.
    """

    class MemoryAllocationType(enum.Enum):
        PER_CPU = "per_cpu"
        PER_NODE = "per_node"

    name = "slurm"
    title = "Slurm"

    def __init__(
        self,
        default_rqmt: Mapping[str, Any] | None = None,
        gateway: str | None = None,
        has_memory_resource: bool = True,
        auto_clean_eqw: bool = True,
        ignore_jobs: Collection[str] = (),
        memory_allocation_type: MemoryAllocationType | str = MemoryAllocationType.PER_NODE,
        job_name_mapping: Callable[[str], str] | None = None,
        *,
        has_gpus: bool = True,
        poll_seconds: float = 10,
        command_seconds: float = 60,
        outage_seconds: float = 3600,
    ) -> None:
        self.default_rqmt = in_standard_units({"cpu": 1, "mem": 1, "time": 1, **(default_rqmt or {})})
        self.gateway = gateway
        self.has_memory_resource = has_memory_resource
        self.ignore_jobs = {str(job).replace(".", "_") for job in ignore_jobs}
        self.memory_allocation_type = self.MemoryAllocationType(memory_allocation_type)
        self.job_name_mapping = job_name_mapping
        if not has_gpus:
            self.max_resources = {"gpu": 0}  # where jobs look, as on a local engine
        self.poll_seconds = poll_seconds
        self.command_seconds = command_seconds
        self.outage_seconds = outage_seconds

    def fitted(self, rqmt: Requirements) -> Requirements:
        return {**self.default_rqmt, **rqmt}  # `check_engine_limits` may have dropped a key, or chosen this engine

    def objection(self, rqmt: Requirements) -> str | None:
        try:
            self.options(rqmt)
        except (TypeError, ValueError, OverflowError) as error:
            return f"Its request {rqmt} cannot be written for sbatch ({error}). Correct its rqmt."
        return None

    def options(self, rqmt: Requirements) -> list[str]:
        """The flags of `sbatch` for a request. A subclass may add to them."""
        per_cpu = self.memory_allocation_type is self.MemoryAllocationType.PER_CPU
        memory_flag = "--mem-per-cpu" if per_cpu else "--mem"
        return list(script.request_flags(rqmt, memory_flag if self.has_memory_resource else None))

    def name_for(self, task_name: str, workspace: str) -> str:
        shown = self.job_name_mapping(task_name) if self.job_name_mapping else task_name
        plain = re.sub(r"[^\w.+-]", "_", shown.replace("/", "."), flags=re.ASCII)[-_LONGEST_NAME:]
        return f"{plain}.{hashlib.sha256(os.fsencode(f'{workspace}/{task_name}')).hexdigest()[:8]}"

    def submit(self, batch: Batch) -> dict[int, str]:
        answer = self._call("sbatch", *script.batch_flags(batch), *self.options(batch.rqmt), text=script.script(batch))
        job = answers.submitted_id(answer)
        return {number: f"{job}_{number}" for number in batch.numbers}

    def listing(self) -> list[Listed]:
        flags = ("--me", "--all", "--array", "--noheader", "--states=all", f"--Format={answers.LISTING_FORMAT}")
        found = answers.parse_listing(self._call("squeue", *flags).checked())
        return [listed for listed in found if listed.id not in self.ignore_jobs]

    def look_up(self, id: str) -> Listed | None:
        if id in self.ignore_jobs:
            return None
        return answers.parse_details(self._call("scontrol", "--all", "--oneliner", "show", "job", id), id)

    def cancel(self, ids: Collection[str]) -> None:
        self._call("scancel", "--quiet", *ids).checked()

    def cause_of_end(self, listed: Listed | None, log: str) -> Cause | None:
        stated, logged = listed.cause if listed else None, answers.logged_cause(log)
        # Where Slurm enforces memory limits by polling, it cancels the job or lets it fail.
        if logged is Cause.MEMORY and stated in (None, Cause.CANCELLATION):
            return logged
        return stated if listed else logged

    def get_job_node_hostnames(self) -> list[str]:
        """In a task, the names of all its nodes, sorted."""
        if not (hosts := os.environ.get(HOSTS_VARIABLE, "").split()):
            raise SetupError("The names of a job's nodes are known only in a task that Slurm has started.")
        return sorted(set(hosts))

    def _call(self, *command: str, text: str = "") -> commands.Answer:
        return commands.call(list(command), gateway=self.gateway, seconds=self.command_seconds, text=text)
