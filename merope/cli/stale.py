"""How the commands that set jobs aside name those that become stale."""

from __future__ import annotations

from merope.dependents import jobs_by_directory
from merope.job import label
from merope.views.text import counted, printable
from merope.workdir.layout import JobDirectory
from merope.workdir.preparation import noted_aliases


def listing(stale: list[JobDirectory]) -> str:
    if not stale:
        return "No other job becomes stale."
    known = jobs_by_directory()
    lines = [f"This makes {counted(len(stale), 'job')} stale, to be set aside and run again:"]
    for directory in reversed(stale):
        if directory.name in known:
            name = label(known[directory.name])
        elif known:
            name = f"{directory.name} (not in this config)"
        else:
            name = min(noted_aliases(directory), default=directory.name)
        lines.append(f"  {'finished' if directory.is_finished() else 'begun':<8}  {name}")
    return printable("\n".join(lines))
