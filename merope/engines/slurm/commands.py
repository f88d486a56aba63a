"""Calls Slurm's commands, here or on a gateway, and never waits long for one."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import signal
import subprocess
from dataclasses import dataclass

from merope.engines.queues import NoAnswer
from merope.errors import SetupError

log = logging.getLogger(__name__)

# A job inherits sbatch's environment, but these describe the machine that it is submitted from.
_OF_THIS_MACHINE = ("TMPDIR", "TMP", "CUDA_VISIBLE_DEVICES")
# These describe an allocation that the manager itself runs in, or would narrow what is listed and cancelled.
_MISLEADING = ("SLURM_", "SLURMD_", "SRUN_", "SQUEUE_", "SCANCEL_")
_NEEDED = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_NOT_FOUND = 127


@dataclass(frozen=True)
class Answer:
    program: str
    status: int
    output: str
    errors: str

    @property
    def complaint(self) -> str:
        lines = self.errors.strip().splitlines()[-10:]
        return "\n".join(lines) or f"{self.program} ended with status {self.status}"

    def checked(self) -> str:
        if self.status:
            raise NoAnswer(self.complaint)
        return self.output


def call(command: list[str], *, gateway: str | None, seconds: float, text: str = "") -> Answer:
    """`text` goes to the command's standard input."""
    words = command
    if gateway:
        remote = ["env", *(word for name in _OF_THIS_MACHINE for word in ("-u", name)), *command]
        words = ["ssh", "-x", "-o", "BatchMode=yes", gateway, shlex.join(remote)]
    log.debug("Calling %s", shlex.join(words))
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=_environment(), process_group=0)
    except FileNotFoundError:
        raise _not_found(words[0], "this machine") from None
    except OSError as error:
        raise NoAnswer(f"{words[0]} could not be started: {error}") from None
    with process:
        try:
            streams = process.communicate(os.fsencode(text), timeout=seconds)
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # sites wrap these commands in scripts
            if isinstance(error, subprocess.TimeoutExpired):
                raise NoAnswer(f"{command[0]} did not end within {seconds:g} s") from None
            raise
    if gateway and process.returncode == _NOT_FOUND:
        raise _not_found(command[0], gateway)
    return Answer(command[0], process.returncode, *(stream.decode(errors="replace") for stream in streams))


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _NEEDED or not (name in _OF_THIS_MACHINE or name.startswith(_MISLEADING))
    }


def _not_found(program: str, machine: str) -> SetupError:
    return SetupError(
        f"There is no {program} on the PATH of {machine}. Run Merope on a login node of the cluster, "
        "or name one as `gateway` of the Slurm engine in settings.py."
    )
