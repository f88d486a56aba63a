"""Runs workers as processes on this machine."""

from __future__ import annotations

import math
import socket
from collections.abc import Hashable
from dataclasses import replace
from types import MappingProxyType

from merope.engines import machine
from merope.engines.base import Launch, ProcessEngine
from merope.engines.processes import Processes
from merope.errors import SetupError
from merope.requirements import Requirements, in_standard_units


class LocalEngine(ProcessEngine):
    """Runs as many tasks at once as fit into `cpus`, `gpus`, `mem` and any further limits that tasks name in `rqmt`.

    `mem` is by default the machine's memory. `available_gpus` names the devices to hand out, as in `"0,2"`; by default
    they are the first visible ones.
    """

    name = "local"
    default_rqmt = MappingProxyType({"cpu": 1, "mem": 1.0, "time": 1.0})

    def __init__(self, cpus: int = 1, gpus: int = 0, available_gpus: str = "", **limits: float | str) -> None:
        self.max_resources = in_standard_units({"cpu": cpus, "gpu": gpus, "mem": machine.memory(), **limits})
        count = self.max_resources["gpu"]
        self._gpus = machine.split_devices(available_gpus) or machine.gpus()[:count] or [str(n) for n in range(count)]
        if len(self._gpus) < count:
            raise SetupError(f"LocalEngine is to use {count} GPUs, but has only the devices {','.join(self._gpus)}.")
        self._taken: dict[Hashable, tuple[Requirements, list[str]]] = {}
        self._processes = Processes()

    def objection(self, rqmt: Requirements) -> str | None:
        for resource, limit in self.max_resources.items():
            if (amount := _amount(rqmt, resource)) > limit:
                return (
                    f"It asks for {resource}={amount:g}, but the local engine has {resource}={limit:g}. "
                    "Lower the request, or raise the limit of LocalEngine in engine() in settings.py."
                )
        if _amount(rqmt, "multi_node_slots") > 1:
            return "It asks for several nodes (multi_node_slots), but the local engine has one. Use a cluster."
        return None

    def share(self, rqmt: Requirements) -> tuple[float, ...]:
        return tuple(_amount(rqmt, resource) for resource in self.max_resources)

    def has_room_for(self, rqmt: Requirements) -> bool:
        requests = [rqmt, *(taken for taken, _ in self._taken.values())]
        return all(
            sum(_amount(request, resource) for request in requests) <= limit
            for resource, limit in self.max_resources.items()
            if _amount(rqmt, resource)
        )

    def start(self, launch: Launch) -> str:
        busy = {gpu for _, gpus in self._taken.values() for gpu in gpus}
        gpus = [gpu for gpu in self._gpus if gpu not in busy][: int(_amount(launch.rqmt, "gpu"))]
        pid = self._processes.start(
            replace(launch, environment={**launch.environment, "CUDA_VISIBLE_DEVICES": ",".join(gpus)})
        )
        self._taken[launch.key] = (launch.rqmt, gpus)
        return str(pid)

    def adopt(self, key: Hashable, rqmt: Requirements, gpus: list[str]) -> None:
        self._taken[key] = (rqmt, gpus)

    def release(self, key: Hashable) -> None:
        self._taken.pop(key, None)

    def stop_engine(self) -> None:
        self._processes.close()

    def get_job_node_hostnames(self) -> list[str]:
        return [socket.gethostname()]


class ModestEngine(LocalEngine):
    """For `tk.run`, which refuses no request: a task that asks for more than the machine has gets all of it."""

    def fitted(self, rqmt: Requirements) -> Requirements:
        return rqmt | {key: limit for key, limit in self.max_resources.items() if _amount(rqmt, key) > limit}


def whole_machine(kind: type[LocalEngine] = LocalEngine) -> LocalEngine:
    """The default engine: every core and GPU, and all the memory, that this process may use."""
    return kind(cpus=machine.cores(), gpus=len(machine.gpus()))


def _amount(rqmt: Requirements, resource: str) -> float:
    amount = float(rqmt.get(resource) or 0)
    return math.ceil(amount) if resource == "gpu" else amount  # a device goes to one task
