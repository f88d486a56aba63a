"""`merope worker`"""

from __future__ import annotations

import argparse
import logging
import os

from merope.job_directory import TaskFiles
from merope.job_lookup import find_job
from merope.worker.run import run_worker
from merope.workspace import open_workspace


def main(arguments: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.INFO, format="[%(asctime)s] %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    with open_workspace(os.getcwd()) as workspace:
        task = TaskFiles(find_job(workspace.settings, arguments.job), arguments.task, arguments.number)
        run_worker(workspace, task, redirect_output=arguments.redirect_output)
    return 0
