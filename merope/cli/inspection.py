"""What the commands that only look have in common."""

from __future__ import annotations

import argparse
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import TextIO, TypeVar

from merope.cli import session
from merope.configs import default_config, load_configs
from merope.errors import SetupError, summarize
from merope.provenance.config_record import config_records
from merope.views.data import as_json
from merope.views.text import listed
from merope.workspace import Workspace

log = logging.getLogger(__name__)

T = TypeVar("T")


class Inspection:
    def __init__(self, workspace: Workspace, arguments: argparse.Namespace, stdout: TextIO) -> None:
        self.workspace = workspace
        self._arguments = arguments
        self._stdout = stdout

    def load_graph(self) -> None:
        """If no config is named and the setup has no default, the one whose jobs changed last is meant."""
        names, settings = self._arguments.configs, self.workspace.settings
        records = () if names else reversed(config_records(settings))
        recorded = [each.config for each in records if each.setup == settings.BASE_DIR]
        if not names and default_config(settings) is None:
            names = recorded[:1]
        load_configs(self.workspace, names)
        shown = self.workspace.configs
        if others := [name for name in recorded if name not in shown]:
            log.warning("No config is named, so this is about %s. Not shown: %s.", listed(shown), listed(others))
        session.require_targets(self.workspace)

    def load_graph_if_possible(self) -> None:
        """A broken recipe must not hide what is on the disk."""
        try:
            self.load_graph()
        except Exception as error:
            if self._arguments.configs:
                raise
            reason = error if isinstance(error, SetupError) else summarize(error)
            log.warning("Going by the work directory alone, as the graph did not load: %s", reason)
            self.workspace.targets.clear()
            self.workspace.jobs.clear()

    def show(self, report: T, as_text: Callable[[T], str]) -> None:
        print(as_json(report, indent=1) if self._arguments.json else as_text(report), file=self._stdout, flush=True)


@contextlib.contextmanager
def inspecting(arguments: argparse.Namespace) -> Iterator[Inspection]:
    """What settings and recipes print goes to stderr, so that the answer can be piped."""
    stdout = session.tolerant_stdout()
    with contextlib.redirect_stdout(sys.stderr), session.opened(arguments.log_level or logging.WARNING) as workspace:
        yield Inspection(workspace, arguments, stdout)
