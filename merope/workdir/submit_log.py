"""`submit_log.<task>`: a line for each submission, with what was requested."""

from __future__ import annotations

from typing import Any

from merope.literals import parse_literal
from merope.workdir.layout import TaskFiles

Submission = dict[str, Any]


def append_submission(
    task: TaskFiles, noted: Submission, *, attempt: int, engine_name: str, engine_info: object
) -> None:
    """`noted` is the request, with what the job had achieved."""
    entry = {**noted, "engine_info": engine_info, "engine_name": engine_name}
    entry["attempt"] = attempt  # managers that race for one attempt each add a line
    with open(task.submit_log, "a", encoding="utf-8") as file:
        file.write(f"{([task.number], _literal(entry))!r}\n")


def _literal(value: Any) -> Any:
    """A line that cannot be read back would not count against the task's retries."""
    if isinstance(value, dict):
        return {_literal(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    try:
        return parse_literal(repr(value))
    except ValueError:
        return str(value)


def submissions(task: TaskFiles) -> list[Submission]:
    """Those of one task id, oldest first."""
    try:
        with open(task.submit_log, encoding="utf-8", errors="replace") as file:
            # An array's log has lines on all its ids, and parsing costs far more than this test.
            lines = [line for line in file if str(task.number) in line.partition("]")[0]]
    except FileNotFoundError:
        return []
    found = []
    for line in lines:
        try:
            numbers, entry = parse_literal(line)
        except ValueError:
            continue  # cut short by a kill; at worst the task gets one more try
        if task.number in numbers:
            found.append(entry)
    return found
