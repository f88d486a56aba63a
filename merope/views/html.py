"""A job's arguments as HTML. i6_core's classes build their own `html()` from this."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import Any

from merope.job import Job
from merope.paths import AbstractPath


def value_as_html(obj: Any) -> str:
    if isinstance(obj, dict):
        return _table(sorted([value_as_html(key), value_as_html(item)] for key, item in obj.items()))
    if isinstance(obj, list | tuple | set):
        rows = [[value_as_html(item)] for item in obj]
        return _table(sorted(rows) if isinstance(obj, set) else rows)
    if isinstance(obj, AbstractPath | Job):
        return html.escape(obj.job_id() if isinstance(obj, Job) else obj.rel_path())
    if callable(getattr(obj, "html", None)):
        return str(obj.html())
    return html.escape(repr(obj) if isinstance(obj, str) else str(obj)).replace("\n", "<br>")


def _table(rows: Iterable[list[str]]) -> str:
    return "<table>" + "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows) + "</table>"
