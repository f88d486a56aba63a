"""Turns a batch of workers into the flags and the script that `sbatch` takes."""

from __future__ import annotations

import itertools
import math
import shlex
from collections.abc import Iterator

from merope.engines.queues import Batch
from merope.engines.slurm.allocation import HOSTS_VARIABLE, WARNING_VARIABLE
from merope.requirements import Requirements

# Slurm may send its warning to every process of a task, and SIGUSR1 would kill those that do not expect it.
# SIGWINCH does nothing to a process that has not asked for it. This is its number on the nodes, which run Linux.
_WARNING_SIGNAL = 28
_LONGEST_LEAD_SECONDS = 600
_LEAD_SHARE = 1 / 20


def request_flags(rqmt: Requirements, memory_flag: str | None) -> Iterator[str]:
    """The user's own come last, where they override the others."""
    own = rqmt.get("sbatch_args") or []
    own = shlex.split(own) if isinstance(own, str) else list(map(str, own))
    yield f"--cpus-per-task={max(1, math.ceil(float(rqmt['cpu'])))}"
    if memory_flag:
        yield f"{memory_flag}={math.ceil(rqmt['mem'])}G"
    if gpus := math.ceil(float(rqmt.get("gpu") or 0)):
        yield ":".join(filter(None, ("--gres=gpu", rqmt.get("gpu_name"), str(gpus))))
    minutes = max(1, math.ceil(round(rqmt["time"] * 60, 6)))  # to Slurm, 0 means no limit
    yield f"--time={minutes}"
    # A limit among the user's flags may be far shorter, and the warning must not come at the very start.
    has_own_limit = any(flag.startswith("-t") or flag.partition("=")[0] == "--time" for flag in own)
    lead = min(minutes * 60 * _LEAD_SHARE, 30 if has_own_limit else _LONGEST_LEAD_SECONDS)
    yield f"--signal={_WARNING_SIGNAL}@{lead:.0f}"
    if (nodes := int(rqmt.get("multi_node_slots") or 1)) > 1:
        yield from (f"--nodes={nodes}", f"--ntasks={nodes}")
    else:
        yield "--ntasks-per-node=1"  # or a core with two threads may get two tasks
    yield from own


def batch_flags(batch: Batch) -> Iterator[str]:
    yield from ("--parsable", "--export=ALL", "--mail-type=NONE", "--open-mode=append")
    yield f"--job-name={batch.name}"
    yield f"--array={ranges(batch.numbers)}"
    yield f"--chdir={batch.directory}"
    yield f"--output={_log_pattern(batch) or '/dev/null'}"
    if not batch.may_rerun:
        yield "--no-requeue"


def script(batch: Batch) -> str:
    srun = 'srun --export=ALL --kill-on-bad-exit=1 --wait=0 --cpus-per-task="$SLURM_CPUS_PER_TASK"'
    variables = {**batch.environment, WARNING_VARIABLE: str(_WARNING_SIGNAL)}
    before, after = batch.log
    lines = [
        "#!/bin/sh",
        "trap : TERM",  # the job must last while its workers save
        *([] if _log_pattern(batch) else [f'exec >>{shlex.quote(before)}"$SLURM_ARRAY_TASK_ID"{after} 2>&1']),
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'export {HOSTS_VARIABLE}="$(scontrol show hostnames)"',
        f'{srun} {shlex.join(batch.command)} "$SLURM_ARRAY_TASK_ID" {shlex.join(batch.flags)}',
    ]
    return "\n".join(lines) + "\n"


def _log_pattern(batch: Batch) -> str | None:
    """Slurm reads the name as a pattern, in which a backslash cannot be written."""
    pattern = "%a".join(part.replace("%", "%%") for part in batch.log)
    return None if "\\" in pattern else pattern


def ranges(numbers: list[int]) -> str:
    """As in `1-3,7`."""
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
