"""Progress as plain lines, for a log file or a pipe."""

from __future__ import annotations

import time

from merope.job import Job, label, own_progress
from merope.manager.dispatcher import Worker
from merope.manager.observer import Observer, Problem, Progress
from merope.manager.states import Unit
from merope.views.text import printable

_LOOK_SECONDS = 2


class LineView(Observer):
    def __init__(self) -> None:
        self._last_info: dict[Job, str] = {}
        self._last_place: dict[Unit, str] = {}
        self._next_look = 0.0

    def started(self, worker: Worker) -> None:
        resumed = worker.attempt.number > 1 and worker.unit.files.is_started()
        event = "adopted" if worker.adopted else "resumed" if resumed else "started"
        if worker.adopted or not worker.place:  # or it is shown once the cluster has it
            self.event(event, _name(worker))

    def interrupted(self, worker: Worker) -> None:
        self.event("stopped", f"{_name(worker)}: interrupted by {worker.cause}")

    def waiting(self, what: str) -> None:
        self.event("waiting", what)

    def finished(self, job: Job) -> None:
        self._last_info.pop(job, None)
        self.event("finished", label(job))

    def failed(self, problem: Problem) -> None:
        headline = problem.cause.partition("\n")[0]
        self.event("FAILED", f"{problem.subject}: {headline}")

    def update(self, progress: Progress) -> None:
        places = {worker.unit: worker.place.text for worker in progress.workers if worker.place}
        for worker in progress.workers:
            if (place := worker.place) and place.text not in ("", self._last_place.get(worker.unit)):
                self.event("running" if place.is_running else "queued", f"{_name(worker)}: {place.text}")
        self._last_place = places
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        for job in dict.fromkeys(worker.unit.job for worker in progress.workers):
            info, _ = own_progress(job)
            if info and info != self._last_info.get(job):
                self._last_info[job] = info
                self.event("running", f"{label(job)}: {info}")

    def event(self, kind: str, text: str) -> None:
        print(f"{time.strftime('%H:%M:%S')}  {kind:<8}  {printable(text)}", flush=True)


def _name(worker: Worker) -> str:
    return f"{label(worker.unit.job)} ({worker.unit.name})"
