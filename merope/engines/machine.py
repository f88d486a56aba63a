"""What this process may use of the machine."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

_GIGABYTE = 2**30


def cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def memory() -> int:
    """Gigabytes, rounded up: the kernel keeps a part of a 16 GB machine, which is still to run a task with mem=16."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(-(-min([installed, *_control_group_limits()]) // _GIGABYTE))


def gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return split_devices(os.environ["CUDA_VISIBLE_DEVICES"])
    count = sum(name.removeprefix("nvidia").isdigit() for name in os.listdir("/dev") if name.startswith("nvidia"))
    return [str(number) for number in range(count)]


def split_devices(devices: str) -> list[str]:
    return [device for device in devices.replace(" ", "").split(",") if device not in ("", "-1")]


def _control_group_limits() -> Iterator[int]:
    """Those of a container or a cluster's allocation, and of each group above it."""
    group = ""
    with contextlib.suppress(OSError), open("/proc/self/cgroup") as file:
        group = next((line[3:].strip() for line in file if line.startswith("0::")), "")
    parts = group.split("/")
    for length in range(1, len(parts) + 1):
        with (
            contextlib.suppress(OSError, ValueError),
            open(f"/sys/fs/cgroup{'/'.join(parts[:length])}/memory.max") as file,
        ):
            yield int(file.read())
