"""`merope clean`"""

from __future__ import annotations

import argparse
import logging
import time

from merope.cli import session
from merope.cli.inspection import inspecting
from merope.errors import SetupError
from merope.insight.history import History
from merope.insight.plan import Plan
from merope.insight.unreached import Cleaning, describe, find_unreached
from merope.requirements import gigabytes
from merope.views.cleaning import cleaning_text
from merope.workdir.lookup import matches
from merope.workdir.retry import delete

log = logging.getLogger(__name__)


def main(arguments: argparse.Namespace) -> int:
    try:
        least_size = gigabytes(arguments.larger_than.upper().removesuffix("B")) * 2**30
    except ValueError:
        raise SetupError(f"--larger-than {arguments.larger_than} is no size. Write gigabytes, or 500M.") from None
    with inspecting(arguments) as inspection:
        if arguments.delete:  # which config is meant must be no guess
            session.load_graph(inspection.workspace, arguments)
        else:
            inspection.load_graph()
        unreached, protected = find_unreached(Plan(inspection.workspace), History(inspection.workspace))
        described = {known.directory: describe(known) for known in unreached}
        chosen = {
            directory: job
            for directory, job in described.items()
            if matches(arguments.match, job.id, *job.aliases)
            and job.size >= least_size
            and (arguments.older_than is None or time.time() - job.modified > arguments.older_than * 86400)
        }
        failed = []
        for directory in chosen if arguments.delete else ():
            try:
                delete(directory)
            except (SetupError, OSError) as error:  # it has just been started, or is another user's
                log.error("Could not delete %s: %s", directory.name, error)
                failed.append(directory)
        jobs = sorted((job for each, job in chosen.items() if each not in failed), key=lambda job: -job.size)
        inspection.show(Cleaning(jobs=jobs, protected=protected, is_deleted=arguments.delete), cleaning_text)
    return int(bool(failed))
