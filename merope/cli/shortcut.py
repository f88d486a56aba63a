"""`merope shortcut`: loads the graph and calls one of the console's tools."""

from __future__ import annotations

import argparse
import logging

from merope import toolkit as tk
from merope.cli import session
from merope.configs import load_configs


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.INFO) as workspace:
        load_configs(workspace, arguments.configs)
        match arguments.tool:
            case "clean_jobs":
                tk.cleaner.cleanup_jobs()
            case "import_from_dir":
                tk.import_work_directory(arguments.dir, "symlink", arguments.use_alias)
            case "remove_job_and_descendants":
                paths = [path for pattern in arguments.path for path in tk.find_path(pattern)]
                jobs = [job for pattern in arguments.job for job in tk.find_job(pattern)]
                tk.remove_job_and_descendants([*paths, *jobs])
    return 0
