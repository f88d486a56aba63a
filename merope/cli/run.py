"""`merope run`"""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
import sys
import time

from merope.configs import load_configs
from merope.errors import SetupError
from merope.manager import Manager
from merope.views import summary
from merope.views.lines import LineView
from merope.workspace import Workspace, open_workspace


def main(arguments: argparse.Namespace) -> int:
    logging.basicConfig(format="%(levelname)s: %(message)s", handlers=[_ToPresentStderr()])
    with open_workspace(os.getcwd()) as workspace:
        workspace.settings.warn_of_misspellings()
        load_configs(workspace, arguments.configs)
        if not workspace.targets:
            raise SetupError("The config asks for nothing. Call tk.register_output(name, job.out_file) in it.")
        return _run(workspace)


def _run(workspace: Workspace) -> int:
    start = time.monotonic()
    view = _view()
    manager = Manager(workspace, view)
    try:
        with contextlib.closing(view):
            outcome = manager.run()
    except KeyboardInterrupt:
        print(f"\n{summary.interruption(manager.progress())}", file=sys.stderr)
        raise
    if outcome.problems:
        print(f"\n{summary.failure(outcome)}", file=sys.stderr)
        return 1
    print(f"\n{summary.success(outcome, time.monotonic() - start)}")
    return 0


def _view() -> LineView:
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return LineView()
    from merope.views.live import LiveView

    return LiveView()


class _ToPresentStderr(logging.Handler):
    """The live view swaps `sys.stderr`, to keep messages above its table."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)
