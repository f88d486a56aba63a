"""Delivers a run's targets: links outputs, writes reports, calls callbacks."""

from __future__ import annotations

import contextlib
import time

from merope.links import Links
from merope.paths import AbstractPath
from merope.targets import Callback, Output, Report, Target


class Publisher:
    def __init__(self, links: Links) -> None:
        self.outputs: dict[str, AbstractPath] = {}
        self.reports: dict[str, str] = {}
        self.pending: set[Target] = set()
        self._links = links
        self._next_draft: dict[Report, float] = {}

    def expect(self, target: Target) -> None:
        self.pending.add(target)
        if isinstance(target, Output):
            self._links.expect(target)
        elif isinstance(target, Report):
            self._next_draft[target] = 0

    def deliver(self, target: Target) -> None:
        """All that the target needs is there."""
        match target:
            case Output():
                self.outputs.update(dict.fromkeys(self._links.publish(target), target.path))
            case Report():
                self._next_draft.pop(target, None)
                text = target.render()
                self.reports[self._links.write(target, text)] = text
            case Callback():
                target.function(*target.args, **target.kwargs)
        self.pending.remove(target)

    def draft_reports(self, *, all_now: bool = False) -> None:
        """Write the unfinished reports that are due, with the values that exist so far."""
        now = time.monotonic()
        for report, due in self._next_draft.items():
            if all_now or now >= due:
                self._next_draft[report] = now + report.update_frequency
                text = "This report is not ready: some of its values are still missing.\n"
                with contextlib.suppress(Exception):  # it need not cope with missing values
                    text = report.render()
                self._links.write(report, text)
