"""What the cache has done, for the log."""

import threading
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CacheUsage:
    """Records add up with `+`. One is false if nothing happened."""

    hits: int = 0
    copies: int = 0
    copied_bytes: int = 0
    reads_in_place: int = 0
    waited_seconds: float = 0.0

    def __add__(self, other: "CacheUsage") -> "CacheUsage":
        if not isinstance(other, CacheUsage):
            return NotImplemented
        return CacheUsage(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        parts = [_counted(self.hits, "hit", "hits"), _counted(self.copies, "copy", "copies")]
        if self.copies:
            parts[-1] += f" ({readable_size(self.copied_bytes)})"
        if self.reads_in_place:
            parts.append(f"{self.reads_in_place} read in place")
        return ", ".join([*parts, f"waited {self.waited_seconds:.1f} s"])


class Tally:
    """The sum of what several threads report."""

    def __init__(self) -> None:
        self._usage = CacheUsage()
        self._mutex = threading.Lock()

    def add(self, usage: CacheUsage) -> None:
        with self._mutex:
            self._usage += usage

    def take(self) -> CacheUsage:
        with self._mutex:
            usage, self._usage = self._usage, CacheUsage()
        return usage


def readable_size(size: int) -> str:
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")):
        if round(size / 10**power, 3) >= 1:
            return f"{size / 10**power:.1f} {unit}"
    return f"{size} B"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
