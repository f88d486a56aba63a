"""Delivers a run's targets: links outputs, writes reports, calls callbacks."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable

from merope.job import Job
from merope.manager.links import Links
from merope.paths import AbstractPath
from merope.targets import Callback, Output, Report, Target


class Publisher:
    def __init__(self, links: Links) -> None:
        self.outputs: dict[str, AbstractPath] = {}
        self.reports: dict[str, str] = {}
        self.pending: set[Target] = set()
        self._links = links
        self._next_draft: dict[Report, float] = {}
        self._withheld: set[Target] = set()

    def expect(self, target: Target) -> None:
        self.pending.add(target)
        if isinstance(target, Output):
            self._links.expect(target)
        elif isinstance(target, Report):
            self._next_draft[target] = 0

    def withhold(self, target: Target) -> None:
        """What it needs is stale, and must not pass for the result."""
        self._withheld.add(target)
        if isinstance(target, Output):
            self._links.withdraw(target)

    def deliver(self, target: Target) -> None:
        """All that the target needs is there."""
        match target:
            case Output():
                self.outputs.update(dict.fromkeys(self._links.publish(target), target.path))
            case Report():
                self.draft(target)
            case Callback():
                target.call()
        self.pending.remove(target)

    def due_reports(self) -> list[Report]:
        now = time.monotonic()
        return [report for report, due in self._next_draft.items() if now >= due]

    def expected_reports(self) -> list[Report]:
        return list(self._next_draft)

    def conclude(self, report: Report) -> None:
        """Write it for the last time, when nothing runs any more: a function may read more than it declares."""
        self.draft(report)
        if report not in self.pending:
            text = report.render()
            self.reports[self._links.write(report, text)] = text

    def draft(self, report: Report) -> None:
        self._next_draft[report] = time.monotonic() + report.update_frequency
        text = "This report is not ready: some of its values are still missing.\n"
        if report not in self._withheld:
            with contextlib.suppress(Exception):  # it need not cope with missing values
                text = report.render()
        self._links.write(report, text)


def update_links(links: Links, jobs: Iterable[Job], targets: Iterable[Target]) -> None:
    """Bring aliases, outputs and reports up to date without running anything."""
    publisher = Publisher(links)
    for job in jobs:
        links.add_aliases(job)
    for target in targets:
        publisher.expect(target)
        if isinstance(target, Output) and target.path.available():
            publisher.deliver(target)
    for report in publisher.due_reports():
        publisher.draft(report)
