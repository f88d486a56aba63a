"""`merope retry`"""

from __future__ import annotations

import argparse
import os

from merope.cli.stale import listing
from merope.dependents import made_stale_by, set_aside
from merope.errors import SetupError
from merope.workdir.lookup import find_job
from merope.workdir.retry import clear_failure, start_afresh
from merope.workspace import open_workspace


def main(arguments: argparse.Namespace) -> int:
    if arguments.keep_dependents and not arguments.fresh:
        raise SetupError("Without --fresh no job is set aside. Leave out --keep_dependents, or add --fresh.")
    with open_workspace(os.getcwd()) as workspace:
        jobs = list(dict.fromkeys(find_job(workspace.settings, name) for name in arguments.jobs))
        if arguments.fresh and not arguments.keep_dependents:
            stale = made_stale_by(dict.fromkeys(jobs, ()))
            print(listing(stale))
            set_aside(stale)
        for job in jobs:
            if arguments.fresh:
                print(f"Its old files are now in {start_afresh(job)}.")
            else:
                clear_failure(job)
            print(f"The next `merope run` will run {job.name}.")
    return 0
