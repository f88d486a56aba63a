"""Resource requests (`rqmt`): their units, and how they grow after an interruption."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Requirements = dict[str, Any]

_GIGABYTES = {"K": 2.0**-20, "M": 2.0**-10, "G": 1.0, "T": 2.0**10}


def gigabytes(amount: float | str) -> float:
    try:
        if isinstance(amount, str) and amount[-1:] in _GIGABYTES:
            return float(amount[:-1]) * _GIGABYTES[amount[-1]]
        return float(amount)
    except (TypeError, ValueError):
        raise ValueError(f"mem={amount!r} is no amount of memory. Write gigabytes, or '512M', '4G'.") from None


def hours(duration: float | str) -> float:
    try:
        if isinstance(duration, str) and ":" in duration:
            whole, minutes, seconds = map(int, duration.split(":"))
            return (whole * 3600 + minutes * 60 + seconds) / 3600
        return float(duration)
    except (TypeError, ValueError):
        raise ValueError(f"time={duration!r} is no duration. Write hours, or 'H:MM:SS'.") from None


def in_standard_units(rqmt: Mapping[str, Any]) -> Requirements:
    """A copy with `mem` in gigabytes and `time` in hours."""
    converters = {"mem": gigabytes, "time": hours}
    return {key: converters[key](value) if key in converters else value for key, value in rqmt.items()}


def double_what_ran_out(last_rqmt: Requirements, last_usage: Mapping[str, Any]) -> Requirements:
    """The default `update_engine_rqmt`: twice the time or memory if the last attempt came close to its limit."""
    used = {"time": last_usage.get("used_time", 0), "mem": last_usage.get("max", {}).get("rss", 0)}
    rqmt = dict(last_rqmt)
    for key, margin, flag in (("time", 0.1, "out_of_time"), ("mem", 0.25, "out_of_memory")):
        if rqmt.get(key) and (last_usage.get(flag) or used[key] > rqmt[key] - margin):
            rqmt[key] *= 2
    return rqmt
