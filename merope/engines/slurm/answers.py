"""Reads what Slurm's commands print, and what Slurm writes into a job's log."""

from __future__ import annotations

import re

from merope.engines.queues import Cause, Listed, NoAnswer, Phase, QueueFull, Refusal
from merope.engines.slurm.commands import Answer

# Without a width, squeue cuts nothing short.
LISTING_FORMAT = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,NodeList:|,Reason:|,Name:"

_LINE = re.compile(r"(\d+)\|(\d+)\|([A-Z_]+)\|(\d+(?::\d+)?)\|([^|]*)\|(.*)\|([^|]*)")
_ACCEPTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", re.MULTILINE)
_FULL = re.compile(r"MaxSubmit|GrpSubmit")
_PASSING = re.compile(
    r"timed out|unable to contact|temporarily|try again|zero bytes|connect|socket|communication|standby|"
    r"authentication|credential|I/O error|unexpected message",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"submission failed|invalid|unrecognized|ambiguous|requires an argument|fatal:", re.IGNORECASE)

_PENDING = {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_OVER = {
    "COMPLETED": None,
    "FAILED": None,
    "BOOT_FAIL": Cause.NODE,
    "CANCELLED": Cause.CANCELLATION,
    "DEADLINE": Cause.CANCELLATION,
    "NODE_FAIL": Cause.NODE,
    "OUT_OF_MEMORY": Cause.MEMORY,
    "PREEMPTED": Cause.PREEMPTION,
    "TIMEOUT": Cause.TIME,
}
# Not PartitionNodeLimit, which Slurm also gives while nodes are down.
_HOPELESS = re.compile(
    r"Partition(?:TimeLimit|Config)|BadConstraints|MaxMemPerLimit|DependencyNeverSatisfied|Invalid(?:Account|QOS)|"
    r"(?:QOS|Assoc)Max\w+Per(?:Job|Node)(?:Limit)?|QOSMin\w+"
)
_LOGGED = re.compile(
    r"(?P<TIME>DUE TO TIME LIMIT)|(?P<NODE>DUE TO NODE FAILURE)|(?P<PREEMPTION>DUE TO PREEMPTION)|"
    r"(?P<REQUEUE>DUE TO JOB REQUEUE)|(?P<MEMORY>Exceeded (?:job|step) memory limit|oom[-_]kill event)"
)


def submitted_id(answer: Answer) -> str:
    """An id counts whatever else was printed. A failure that is not plainly final may have left a job behind."""
    if ids := _ACCEPTED.findall(answer.output):
        return str(ids[-1])
    if _FULL.search(answer.errors):
        raise QueueFull(answer.complaint)
    if _REFUSED.search(answer.errors) and not _PASSING.search(answer.errors):
        raise Refusal(answer.complaint)
    raise NoAnswer(answer.complaint)


def parse_listing(text: str) -> list[Listed]:
    """Lines of any other form are no array's, and so not Merope's, or are a gateway's greeting."""
    return [_listed(*match.groups()) for line in text.splitlines() if (match := _LINE.fullmatch(line.strip()))]


def parse_details(answer: Answer, id: str) -> Listed | None:
    """For a pending part of an array that was cancelled, `scontrol show job` prints nothing, or "not found"."""
    if "Invalid job id" in answer.errors or f"Job {id} not found" in answer.output or not answer.checked().strip():
        return None
    fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", answer.output)))  # a later one may be part of a path
    try:
        values = [fields[key] for key in ("JobState", "ExitCode", "NodeList", "Reason", "JobName")]
    except KeyError:
        raise NoAnswer(f"scontrol printed no state for {id}") from None
    job, _, number = id.partition("_")
    return _listed(job, number, *values)


def logged_cause(log: str) -> Cause | None:
    """The last one, as a job that was requeued goes on in the same log."""
    names = [match.lastgroup for match in _LOGGED.finditer(log) if match.lastgroup]
    return Cause[names[-1]] if names else None


def _listed(job: str, number: str, state: str, exit_code: str, nodes: str, reason: str, name: str) -> Listed:
    phase = Phase.OVER if state in _OVER else Phase.PENDING if state in _PENDING else Phase.RUNNING
    return Listed(
        id=f"{job}_{number}",
        name=name,
        number=int(number),
        phase=phase,
        state=state,
        nodes="" if nodes == "(null)" else nodes,
        reason="" if reason == "None" else reason,
        is_hopeless=state in ("PENDING", "FAILED") and bool(_HOPELESS.fullmatch(reason)),
        status=_status(exit_code),
        cause=_OVER.get(state),
    )


def _status(exit_code: str) -> int:
    """It is written as `status:signal`, or as the one number that wait(2) gives."""
    status, signal = map(int, exit_code.split(":")) if ":" in exit_code else divmod(int(exit_code), 256)
    return -(signal & 0x7F) or status
