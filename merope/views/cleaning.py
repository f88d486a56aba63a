"""`merope clean` as text."""

from __future__ import annotations

import time

from merope.insight.unreached import Cleaning
from merope.views.text import columns, counted, listed, printable, size_text


def cleaning_text(cleaning: Cleaning) -> str:
    rows = (
        (size_text(job.size), time.strftime("%Y-%m-%d", time.localtime(job.modified)), job.id, listed(job.aliases, 2))
        for job in cleaning.jobs
    )
    lines = [f"Kept {counted(len(names), 'job')}: {reason}." for reason, names in cleaning.protected.items()]
    total = f"{counted(len(cleaning.jobs), 'job')} with {size_text(sum(job.size for job in cleaning.jobs))}"
    if not cleaning.jobs:
        lines.append("There is nothing to delete.")
    elif cleaning.is_deleted:
        lines.append(f"Deleted {total}.")
    else:
        if unrecorded := sum(not job.is_recorded for job in cleaning.jobs):
            lines.append(f"Merope did not run {unrecorded} of them, and cannot tell whether other configs use them.")
        lines.append(f"No config reaches {total}. Nothing was deleted; for that, add --delete.")
    return printable("\n\n".join(filter(None, ("\n".join(columns(rows)), "\n".join(lines)))))
