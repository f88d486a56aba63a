"""A setup directory, driven through the `merope` command as a user would."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
MEROPE = Path(sys.executable).with_name("merope")

# Sisyphus's caution for network file systems, which would add minutes to each job.
SISYPHUS_WITHOUT_WAITS = {
    "SIS_WAIT_PERIOD_JOB_FS_SYNC": "5",
    "SIS_WAIT_PERIOD_BETWEEN_CHECKS": "0.5",
    "SIS_WAIT_PERIOD_CACHE": "0",
    "SIS_WAIT_PERIOD_JOB_CLEANUP": "0",
    "SIS_WAIT_PERIOD_MTIME_OF_INPUTS": "0",
    "SIS_SKIP_IS_FINISHED_TIMEOUT": "True",
    "SIS_USE_VERBOSE_TRACEBACK": "False",
}


class Setup:
    def __init__(self, directory, merope=MEROPE):
        self.directory = Path(directory)
        self.program = merope
        self.directory.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.directory / name

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(textwrap.dedent(text))
        shutil.rmtree((self / name).parent / "__pycache__", ignore_errors=True)  # blind to edits within a second

    def read(self, name):
        return (self / name).read_text()

    def config(self, body):
        self.write("config.py", "from sisyphus import *\nfrom sample_jobs import *\n" + textwrap.dedent(body))

    def settings(self, body="", engine="LocalEngine(cpus=2)"):
        head = f"from merope import EngineSelector, LocalEngine, SlurmEngine\ndef engine():\n    return {engine}\n"
        head += "WAIT_PERIOD_JOB_FS_SYNC = 0\nJOB_AUTO_CLEANUP = False\n"  # or the outcome would depend on timing
        self.write("settings.py", head + textwrap.dedent(body))

    def start(self, *arguments, env=None, program=None, stdin=subprocess.DEVNULL):
        return subprocess.Popen(
            [*(program or [self.program]), *arguments],
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def merope(self, *arguments, status=0, env=None, timeout=120, typed=""):
        """What the command printed, having checked its exit status."""
        return finish(self.start(*arguments, env=env, stdin=subprocess.PIPE), status, timeout, typed)

    def runs(self):
        """The lines that the sample jobs' tasks have noted."""
        return self.read("runs").splitlines()

    def sis(self, checkout, *arguments, timeout=120):
        """Run real Sisyphus's manager to its end."""
        return finish(self.start_sis(checkout, *arguments), 0, timeout)

    def start_sis(self, checkout, *arguments):
        (self / "work").mkdir(exist_ok=True)  # or it would ask
        return self.start("m", "-r", *arguments, env=SISYPHUS_WITHOUT_WAITS, program=[sys.executable, checkout / "sis"])

    def finished_jobs(self):
        work = self / "work"
        markers = [*work.rglob("finished"), *work.rglob("finished.tar.gz")]
        return {str(marker.parent.relative_to(work)) for marker in markers}

    def end_workers(self):
        """Workers outlive their manager by design, so a test that fails must not leave them behind."""
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("MEROPE_ATTEMPT", "").startswith(f"{self.directory}/"):
                with contextlib.suppress(psutil.Error):
                    for member in [*process.children(recursive=True), process]:
                        member.kill()


def await_line(process, text):
    """Read what the process prints, up to the first line with this text."""
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"it ended without printing {text!r}")


def finish(process, status=0, timeout=120, typed=None):
    try:
        output, _ = process.communicate(typed, timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output
