"""`merope retry`"""

from __future__ import annotations

import argparse
import os

from merope.workdir.lookup import find_job
from merope.workdir.retry import clear_failure, start_afresh
from merope.workspace import open_workspace


def main(arguments: argparse.Namespace) -> int:
    with open_workspace(os.getcwd()) as workspace:
        for job in dict.fromkeys(find_job(workspace.settings, name) for name in arguments.jobs):
            if arguments.fresh:
                print(f"Its old files are now in {start_afresh(job)}.")
            else:
                clear_failure(job)
            print(f"The next `merope run` will run {job.name}.")
    return 0
