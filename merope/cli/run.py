"""`merope run`"""

from __future__ import annotations

import argparse
import logging

from merope.cli import session


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.WARNING) as workspace:
        session.load_graph(workspace, arguments)
        return session.run_to_end(workspace, session.view_for(arguments.log_level))
