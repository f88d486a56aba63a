"""`merope continue`"""

from __future__ import annotations

import argparse
import logging

from merope.cli import session
from merope.cli.stale import listing
from merope.dependents import jobs_by_directory, made_stale_by, set_aside
from merope.errors import SetupError
from merope.job import label, lasting_files
from merope.questions import agrees
from merope.views.text import printable
from merope.workdir.lookup import find_job
from merope.workdir.retry import start_afresh


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.WARNING) as workspace:
        directory = find_job(workspace.settings, arguments.job)
        session.load_graph(workspace, arguments)
        if (job := jobs_by_directory().get(directory.name)) is None:
            raise SetupError(f"The config does not make {directory.name}. Name the one that does, after the job.")
        if not job._sis_finished():
            print(printable(f"{label(job)} is not finished, so `merope run` takes it on as the recipe now has it."))
            return 0
        if not (reason := job.outdated_because()):
            raise SetupError(f"{label(job)} has all that the recipe asks of it. Change the recipe first.")

        origin = {directory: lasting_files(job)}
        stale = made_stale_by(origin)
        print(printable(f"{label(job)}: {reason}"), listing(stale), sep="\n")
        if not arguments.yes:
            if not agrees("Go ahead?"):
                raise SetupError("Nothing was changed. To go ahead without the question, add --yes.")
            if made_stale_by(origin) != stale:
                raise SetupError("Other jobs have run since the question, so nothing was changed. Try again.")
        set_aside(stale)
        old = start_afresh(directory, job.files_to_resume_from())
        job._sis_setup_directory()
        print(printable(f"{label(job)} is open again, for the next `merope run`. Its earlier results are in {old}."))
    return 0
