"""What the check of one job has shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    INCONCLUSIVE = "inconclusive"  # it stopped early, for a reason that the real run may not have
    FAILED = "failed"


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    error: str = ""
    notes: list[str] = field(default_factory=list)  # what was not checked
    output: str = ""  # the end of what the job printed, if `error` may not tell enough
