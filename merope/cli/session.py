"""What the commands that load a graph have in common."""

from __future__ import annotations

import argparse
import contextlib
import io
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import TextIO

from merope.configs import load_configs
from merope.errors import SetupError
from merope.graph import graph
from merope.insight.drift import find_drift
from merope.manager.loop import Manager, Options
from merope.manager.observer import Observer
from merope.views import summary
from merope.views.lines import LineView
from merope.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)


@contextlib.contextmanager
def opened(log_level: int) -> Iterator[Workspace]:
    logging.basicConfig(level=log_level, format="%(levelname)s: %(message)s", handlers=[_ToPresentStderr()])
    tolerant_stdout()
    with open_workspace(os.getcwd()) as workspace:
        workspace.in_manager = True
        workspace.settings.warn_of_misspellings()
        yield workspace


def tolerant_stdout() -> TextIO:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an accent in an alias must not end a run in a C locale
    return sys.stdout


def load_graph(workspace: Workspace, arguments: argparse.Namespace) -> None:
    _ = workspace.engine  # settings that name an engine which Merope lacks fail before a long load
    load_configs(workspace, arguments.configs)
    require_targets(workspace)


def require_targets(workspace: Workspace) -> None:
    if not (workspace.targets or workspace.async_configs):
        raise SetupError("The config asks for nothing. Call tk.register_output(name, job.out_file) in it.")


def warn_of_drift(workspace: Workspace) -> None:
    if drifts := find_drift(workspace.settings, lambda: graph.jobs(update_graph=False)):
        from merope.views.status import drift_text

        log.warning("%s", drift_text(drifts))


def run_to_end(workspace: Workspace, view: Observer, options: Options | None = None) -> int:
    """The exit status."""
    start, settings = time.monotonic(), workspace.settings
    warn_of_drift(workspace)
    manager = Manager(workspace, view, options)
    try:
        with contextlib.closing(view):
            outcome = manager.run()
    except KeyboardInterrupt:
        print(f"\n{summary.interruption(manager.progress())}", file=sys.stderr)
        raise
    if outcome.problems:
        log_lines = settings.PRINT_ERROR_LINES if settings.PRINT_ERROR else 0
        print(f"\n{summary.failure(outcome, log_lines)}", file=sys.stderr)
        return 1
    print(f"\n{summary.success(outcome, time.monotonic() - start)}")
    return 0


def view_for(log_level: int | None) -> Observer:
    if (log_level or 0) > logging.INFO:
        return Observer()
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return LineView()
    from merope.views.live import LiveView

    return LiveView()


class _ToPresentStderr(logging.Handler):
    """The live view swaps `sys.stderr`, to keep messages above its table."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)
