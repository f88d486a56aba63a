"""The facts about software and machine that go into checkpoints and the learning-rate file."""

import platform
import time
from importlib import metadata
from typing import Any

import torch


def runtime_version() -> str:
    try:
        return f"merope {metadata.version('merope')}"
    except metadata.PackageNotFoundError:
        return "merope"


def machine_facts(device: torch.device) -> dict[str, Any]:
    """RETURNN's `:meta:` entries on where and when an epoch began."""
    return {
        "returnn": runtime_version(),
        "torch": str(torch.__version__),
        "time": time.strftime("%Y-%m-%d-%H-%M-%S (UTC%z)"),
        "hostname": platform.node(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "cpu": _cpu_name(),
    }


def peak_memory(device: torch.device) -> dict[str, float]:
    """RETURNN's `:meta:` entries on a GPU's memory since the last call."""
    if device.type != "cuda":
        return {}
    peaks = {"alloc": torch.cuda.max_memory_allocated(device), "reserved": torch.cuda.max_memory_reserved(device)}
    torch.cuda.reset_peak_memory_stats(device)
    return {f"epoch_peak_mem_{kind}_gb": round(size / 2**30, 2) for kind, size in peaks.items()}


def _cpu_name() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    except (OSError, StopIteration):
        return platform.machine()
