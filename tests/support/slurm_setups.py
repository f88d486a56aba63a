"""A setup whose engine is Slurm, with scripts around Slurm's real commands that count calls and bring about faults."""

import json
import os
import shlex
import shutil
import textwrap

import pytest
import sample_jobs
from setups import Setup

slow = pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="set SLOW_TESTS=1 to run this test")

# Workers are to be as hard to see for the manager as on a real cluster, where it cannot ask for their pids.
OTHER_HOSTS = """
import socket
if "SLURMD_NODENAME" in os.environ:
    socket.gethostname = lambda name=os.environ["SLURMD_NODENAME"]: name
"""


class SlurmSetup(Setup):
    def __init__(self, directory, wrappers):
        """The folder `wrappers` has to come first on the PATH."""
        super().__init__(directory)
        self.wrappers = wrappers
        self._real = {name: shutil.which(name) for name in ("sbatch", "squeue", "scontrol", "scancel")}
        self._managers = []
        wrappers.mkdir()
        for name in ("sbatch", "squeue"):
            self.wrap(name)
        (self / "recipe").mkdir()
        shutil.copy(sample_jobs.__file__, self / "recipe")
        (self / "runs").touch()
        self.use_slurm()

    def use_slurm(self, body="", **arguments):
        arguments = {"poll_seconds": 0.3, "command_seconds": 20, **arguments}
        engine = f'EngineSelector({{"short": LocalEngine(), "long": SlurmEngine(**{arguments})}}, "long")'
        self.settings(OTHER_HOSTS + textwrap.dedent(body), engine=engine)

    def wrap(self, name, script='real "$@"'):
        """In the script, `real` is the command itself, and `$call` counts Merope's calls from 1."""
        calls = shlex.quote(str(self.wrappers / f"{name}.calls"))
        draft = self.wrappers / "draft"
        draft.write_text(
            f'#!/bin/bash\nreal() {{ {self._real.get(name)} "$@"; }}\n'
            f'[[ $FOR_MEROPE ]] || {{ real "$@"; exit; }}\n'
            f'echo "$*" >>{calls}\ncall=$(wc -l <{calls})\n{textwrap.dedent(script)}\n'
        )
        draft.chmod(0o755)
        draft.rename(self.wrappers / name)

    def calls(self, name):
        file = self.wrappers / f"{name}.calls"
        return file.read_text().splitlines() if file.exists() else []

    def start(self, *arguments, env=None, **options):
        self._managers.append(super().start(*arguments, env={"FOR_MEROPE": "1", **(env or {})}, **options))
        return self._managers[-1]

    def end_managers(self):
        for manager in self._managers:
            manager.kill()
            manager.wait()

    def records(self, alias, kind):
        """The job's tickets or attempts, oldest first."""
        job = (self / "alias" / alias).resolve().relative_to(self / "work")
        return [json.loads(file.read_text()) for file in sorted((self / "work/.merope/jobs" / job).glob(f"{kind}.*"))]

    def requests(self, alias, key):
        lines = self.read(f"alias/{alias}/submit_log.run").splitlines()
        return [eval(line)[1][key] for line in lines]

    def slurm_id(self, alias):
        return self.records(alias, "ticket")[-1]["id"]
