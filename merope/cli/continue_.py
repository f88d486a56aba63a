"""`merope continue`"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator, Mapping

from merope.cli import session
from merope.dependents import made_stale_by
from merope.errors import SetupError
from merope.job import Job, label
from merope.questions import agrees
from merope.views.text import counted, printable
from merope.workdir.layout import JobDirectory
from merope.workdir.lookup import find_job
from merope.workdir.retry import require_idle, start_afresh


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.WARNING) as workspace:
        directory = find_job(workspace.settings, arguments.job)
        session.load_graph(workspace, arguments)
        known = {job._sis_directory_name(): job for job in workspace.jobs.values()}
        if (job := known.get(directory.name)) is None:
            raise SetupError(f"The config does not make {directory.name}. Name the one that does, after the job.")
        if not job._sis_finished():
            print(printable(f"{label(job)} is not finished, so `merope run` takes it on as the recipe now has it."))
            return 0
        if not (reason := job.outdated_because()):
            raise SetupError(f"{label(job)} has all that the recipe asks of it. Change the recipe first.")

        stale = _idle_stale_jobs(job)
        print(printable("\n".join([f"{label(job)}: {reason}", *_listing(stale, known)])))
        if not arguments.yes:
            if not agrees("Go ahead?"):
                raise SetupError("Nothing was changed. To go ahead without the question, add --yes.")
            if _idle_stale_jobs(job) != stale:
                raise SetupError("Other jobs have run since the question, so nothing was changed. Try again.")
        print(printable(f"{label(job)} is open again, for the next `merope run`. {_reopen(job, stale)}"))
    return 0


def _idle_stale_jobs(job: Job) -> list[JobDirectory]:
    stale = made_stale_by(job)
    for directory in stale:
        require_idle(directory)
    return stale


def _listing(stale: list[JobDirectory], known: Mapping[str, Job]) -> Iterator[str]:
    if not stale:
        yield "No other job becomes stale."
        return
    yield f"This makes {counted(len(stale), 'job')} stale, to be set aside and run again:"
    for directory in reversed(stale):
        name = label(known[directory.name]) if directory.name in known else f"{directory.name} (not in this config)"
        yield f"  {'finished' if directory.is_finished() else 'begun':<8}  {name}"


def _reopen(job: Job, stale: list[JobDirectory]) -> str:
    # The job itself comes last: until then it is outdated, and an interruption leaves that problem standing.
    for directory in stale:
        # A new directory, even an empty one, keeps `tk.import_work_directory` from bringing the stale one back.
        start_afresh(directory, {"hold": "hold"})
    old = start_afresh(job._sis_directory(), job.files_to_resume_from())
    job._sis_setup_directory()
    return f"Its earlier results are in {old}."
