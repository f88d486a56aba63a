"""`merope run`"""

from __future__ import annotations

import argparse
import logging

from merope.cli import session
from merope.errors import SetupError


def main(arguments: argparse.Namespace) -> int:
    if arguments.json:
        raise SetupError("--json goes with --dry-run. For a run that is under way, use `merope status --json`.")
    with session.opened(arguments.log_level or logging.WARNING) as workspace:
        session.load_graph(workspace, arguments)
        return session.run_to_end(workspace, session.view_for(arguments.log_level))
