"""Runs workers as processes on this machine."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Hashable
from types import MappingProxyType

from merope.engines.base import Backend, Launch
from merope.errors import SetupError
from merope.requirements import Requirements, in_standard_units


class LocalEngine(Backend):
    """Runs as many tasks at once as fit into `cpus`, `gpus` and any further limits, such as `mem=64`.

    `available_gpus` names the devices to hand out, as in `"0,2"`; by default they are the first visible ones.
    """

    name = "local"
    default_rqmt = MappingProxyType({"cpu": 1, "mem": 1.0, "time": 1.0})

    def __init__(self, cpus: int = 1, gpus: int = 0, available_gpus: str = "", **limits: float | str) -> None:
        self.max_resources = in_standard_units({"cpu": cpus, "gpu": gpus, **limits})
        count = self.max_resources["gpu"]
        self._gpus = split_devices(available_gpus) or _visible_gpus()[:count] or [str(n) for n in range(count)]
        if len(self._gpus) < count:
            raise SetupError(f"LocalEngine is to use {count} GPUs, but has only the devices {','.join(self._gpus)}.")
        self._taken: dict[Hashable, tuple[Requirements, list[str]]] = {}

    def objection(self, rqmt: Requirements) -> str | None:
        for resource, limit in self.max_resources.items():
            if _amount(rqmt, resource) > limit:
                return (
                    f"It asks for {resource}={rqmt[resource]:g}, but the local engine has {resource}={limit:g}. "
                    "Lower the request, or raise the limit in engine() in settings.py."
                )
        return None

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
        with open(launch.log, "wb") as log:
            process = subprocess.Popen(
                launch.command,
                cwd=launch.directory,
                env={**os.environ, **launch.environment, "CUDA_VISIBLE_DEVICES": ",".join(gpus)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that it outlives the manager and its terminal
            )
        self._taken[launch.key] = (launch.rqmt, gpus)
        threading.Thread(target=_watch, args=(process, launch), daemon=True).start()
        return str(process.pid)

    def adopt(self, key: Hashable, rqmt: Requirements, gpus: list[str]) -> None:
        self._taken[key] = (rqmt, gpus)

    def release(self, key: Hashable) -> None:
        self._taken.pop(key, None)


def whole_machine() -> LocalEngine:
    """The default engine: every core and GPU that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return LocalEngine(cpus=cores or 1, gpus=len(_visible_gpus()))


def split_devices(devices: str) -> list[str]:
    return [device for device in devices.replace(" ", "").split(",") if device not in ("", "-1")]


def _visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return split_devices(os.environ["CUDA_VISIBLE_DEVICES"])
    count = sum(name.removeprefix("nvidia").isdigit() for name in os.listdir("/dev") if name.startswith("nvidia"))
    return [str(number) for number in range(count)]


def _amount(rqmt: Requirements, resource: str) -> float:
    return float(rqmt.get(resource) or 0)


def _watch(process: subprocess.Popen[bytes], launch: Launch) -> None:
    status = process.wait()
    if status != 0:
        # What a failed worker leaves running would go on writing to the job's directory.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    launch.on_exit(status)
