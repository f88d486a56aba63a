"""Progress on a terminal: what has ended scrolls up, what runs stays in a table below."""

from __future__ import annotations

import time

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from merope.job import label, own_progress
from merope.manager.dispatcher import Worker
from merope.manager.observer import Progress
from merope.views.lines import LineView
from merope.views.text import clock, printable

_MOST_ROWS = 15
_REDRAW_SECONDS = 0.2


class LiveView(LineView):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(auto_refresh=False, transient=True)
        self._next_redraw = 0.0

    def started(self, worker: Worker) -> None:
        pass  # it appears in the table

    def update(self, progress: Progress) -> None:
        if time.monotonic() < self._next_redraw:
            return
        self._next_redraw = time.monotonic() + _REDRAW_SECONDS
        table = Table.grid(padding=(0, 2))
        pending = [worker for worker in progress.workers if not worker.is_running]
        running = [worker for worker in progress.workers if worker.is_running]
        for worker in (running + pending)[:_MOST_ROWS]:
            info, fraction = own_progress(worker.unit.job)
            table.add_row(
                Text(printable(label(worker.unit.job)), "bold", no_wrap=True, overflow="ellipsis"),
                Text(worker.unit.name, "dim"),
                Text(clock(time.time() - worker.since), "cyan"),
                Text(printable(worker.place.text if worker.place else ""), "dim", no_wrap=True, overflow="ellipsis"),
                "" if fraction is None else ProgressBar(total=1, completed=fraction, width=16),
                Text(printable(info), no_wrap=True, overflow="ellipsis"),
            )
        counts = f"{progress.jobs_done} of {progress.jobs_to_do} jobs done, {len(running)} running"
        queued = progress.queued + len(pending)
        footer = Text(f"{counts}, {queued} queued" if queued else counts, "dim")
        self._live.start()
        self._live.update(Group("", table, footer), refresh=True)

    def event(self, kind: str, text: str) -> None:
        colour = {"finished": "green", "waiting": "yellow", "stopped": "yellow"}.get(kind, "bold red")
        line = Text.assemble((time.strftime("%H:%M:%S"), "dim"), "  ", (f"{kind:<8}", colour), "  ", printable(text))
        self._live.console.print(line, soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
