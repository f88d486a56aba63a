"""`merope worker`"""

from __future__ import annotations

import argparse
import logging

from merope.workdir.layout import TaskFiles
from merope.workdir.lookup import find_job
from merope.worker.run import run_worker
from merope.workspace import current


def main(arguments: argparse.Namespace) -> int:
    level = arguments.log_level or logging.INFO
    logging.basicConfig(level=level, format="[%(asctime)s] %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    workspace = current()  # never closed: the task's threads may outlast this function
    task = TaskFiles(find_job(workspace.settings, arguments.job), arguments.task, arguments.number)
    run_worker(workspace, task, redirect_output=arguments.redirect_output, queued_for=arguments.queued_for)
    return 0
