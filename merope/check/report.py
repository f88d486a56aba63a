"""The results of a check, as text and as JSON."""

from __future__ import annotations

import json
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from merope.check.result import Result, Verdict
from merope.check.scope import Scope
from merope.job import Job
from merope.manager.frontier import Waiter
from merope.manager.problems import describe
from merope.views.text import counted, printable

_JSON_VERSION = 1


def result_text(subject: Waiter, result: Result) -> str:
    heading = result.verdict.upper() if result.verdict is Verdict.FAILED else result.verdict
    parts = [result.error, textwrap.indent(result.output, "| ", lambda line: True)]
    parts += ["- " + note.replace("\n", "\n  ") for note in result.notes]
    name = describe(subject).replace("\n", "\\n")
    return printable("\n".join([f"{heading:<6}  {name}", *(textwrap.indent(part, " " * 8) for part in parts if part)]))


def closing_text(scope: Scope, results: Mapping[Waiter, Result], seconds: float) -> str:
    lines = []
    if scope.without_hook:
        classes = ", ".join(f"{count} {name}" for name, count in sorted(scope.without_hook.items()))
        lines.append(f"Not checked, as their classes offer no check: {classes}.")
    lines += [f"The rest of the graph is not known. {end}" for end in scope.open_ends]
    if results:
        counts = Counter(result.verdict for result in results.values())
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
        kinds = Counter("job" if isinstance(subject, Job) else "target" for subject in results)
        checked = " and ".join(counted(count, kind) for kind, count in sorted(kinds.items()))
        lines.append(f"Checked {checked} in {seconds:.1f} s: {tally}.")
    else:
        lines.append("No job was checked." if scope.without_hook else "No job was checked: none is unfinished.")
    return printable("\n".join(lines))


def as_json(scope: Scope, results: Mapping[Waiter, Result]) -> str:
    jobs = [
        {"name": describe(subject), "id": subject.job_id() if isinstance(subject, Job) else None, **asdict(result)}
        for subject, result in sorted(results.items(), key=lambda entry: describe(entry[0]))
    ]
    not_checked = dict(sorted(scope.without_hook.items()))
    content = {"version": _JSON_VERSION, "jobs": jobs, "not_checked": not_checked, "open_ends": scope.open_ends}
    return json.dumps(content, indent=2)
