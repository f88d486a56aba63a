"""`merope manager`"""

from __future__ import annotations

import argparse
import contextlib
import logging

from merope.cli import session
from merope.cli.stale import listing
from merope.dependents import made_stale_by, set_aside
from merope.errors import SetupError
from merope.graph import graph
from merope.job import Job, can_be_outdated, label, lasting_files
from merope.manager.frontier import may_release_early
from merope.manager.links import Links
from merope.manager.loop import Options
from merope.manager.publisher import update_links
from merope.manager.states import State
from merope.questions import agrees, ask
from merope.views import summary
from merope.views.lines import LineView
from merope.views.text import counted, printable
from merope.workdir.retry import start_afresh
from merope.workspace import Workspace

log = logging.getLogger(__name__)

_MENU = "Start (y), list all jobs (v), update aliases and outputs (u), set up the runnable jobs (s), or exit (n)?"


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.INFO) as workspace, contextlib.ExitStack() as stack:
        if arguments.fs is not None:
            log.warning("Merope has no file system view, so --fs does nothing.")
        session.load_graph(workspace, arguments)
        if arguments.http is not None:
            from merope.web.server import served_beside

            print(stack.enter_context(served_beside(workspace, arguments.http)), flush=True)
        if not arguments.run:
            _show(verbose=False)
        _clear(State.ERROR, arguments.clear_errors, may_ask=not (arguments.run or arguments.ignore))
        _clear(State.NOT_RESUMABLE, arguments.clear_interrupts, may_ask=not (arguments.run or arguments.ignore))
        if not (arguments.run or _is_told_to_start(workspace)):
            return 0
        if arguments.interactive:  # a live table would overwrite the questions
            return session.run_to_end(workspace, LineView(), Options(confirm=_confirm))
        return session.run_to_end(workspace, session.view_for(arguments.log_level))


def _jobs_in(state: State) -> list[Job]:
    return sorted(graph.get_jobs_by_status(skip_finished=True)[state])


def _show(*, verbose: bool) -> None:
    print(summary.overview(graph.get_jobs_by_status(skip_finished=not verbose), verbose=verbose))
    for job in graph.jobs(update_graph=False):
        if can_be_outdated(job) and job._sis_finished() and (reason := job.outdated_because()):
            print(printable(f"outdated: {label(job)}: {reason}"))


def _clear(state: State, is_ordered: bool, *, may_ask: bool) -> None:
    jobs = _jobs_in(state) if is_ordered or may_ask else []
    if jobs and (is_ordered or agrees(f"Set {counted(len(jobs), 'job')} in the state {state} aside, to run anew?")):
        for job in jobs:
            try:
                _reopen(job)
            except SetupError as error:  # another part of its array still runs, or a job that would be stale
                log.warning("%s stays as it is: %s", label(job), error)


def _reopen(job: Job) -> None:
    directory, carried = job._sis_directory(), job.files_to_resume_from()
    if not directory.is_begun():
        return  # it has just been set aside as stale
    stale = made_stale_by({directory: lasting_files(job)}) if may_release_early(job) else []
    start = "goes on from where it was" if carried else "starts from nothing"
    print(printable(f"{label(job)} {start}."), *([listing(stale)] if stale else []))
    set_aside(stale)
    print(printable(f"The files of {label(job)} are now in {start_afresh(directory, carried)}."))


def _is_told_to_start(workspace: Workspace) -> bool:
    while (answer := ask(_MENU)) not in ("y", "n", "c"):
        match answer:
            case None:
                raise SetupError("Nobody answered, so nothing was started. To start without asking, add -r.")
            case "v":
                _show(verbose=True)
            case "u":
                update_links(Links(workspace.settings), graph.jobs(), workspace.targets)
            case "s":
                for job in _jobs_in(State.RUNNABLE):
                    job._sis_setup_directory()
    return answer == "y"


def _confirm(job: Job) -> bool:
    return agrees(f"Start {printable(label(job))}?", by_default=True)
