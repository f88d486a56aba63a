"""`merope cancel`"""

from __future__ import annotations

import argparse
import os
import shlex

from merope.cancelling import cancel
from merope.views.text import printable
from merope.workdir.lookup import find_job
from merope.workspace import open_workspace


def main(arguments: argparse.Namespace) -> int:
    with open_workspace(os.getcwd()) as workspace:
        jobs = {find_job(workspace.settings, name): name for name in arguments.jobs}
        for job, name in jobs.items():
            for worker in cancel(job, workspace.engine):
                print(f"Ending {worker}.", flush=True)
            print(printable(f"{job.name} is cancelled. To let it run again: merope retry {shlex.quote(name)}"))
    return 0
