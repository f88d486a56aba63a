"""`merope results` as text, Markdown or CSV. What people have written stays text in each."""

from __future__ import annotations

import csv
import io
import re

from merope.insight.results import Results
from merope.views.text import brief, columns, printable

_WIDEST_CELL = 48
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])")


def table_text(results: Results) -> str:
    heading, *rows = _rounded(results)
    return "\n".join(
        columns([heading, *([name, *(brief(cell, _WIDEST_CELL) for cell in rest)] for name, *rest in rows)])
    )


def markdown(results: Results) -> str:
    heading, *rows = ([_MARKUP.sub(r"\\\g<0>", " ".join(cell.split())) for cell in row] for row in _rounded(results))
    return printable("\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows]))


def csv_text(results: Results) -> str:
    """Numbers have all their digits. Text that a spreadsheet would run as a formula gets an apostrophe."""
    rows = [results.columns, *([row.cell(column) for column in results.columns] for row in results.rows)]
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return buffer.getvalue().removesuffix("\n")


def _inert(text: str) -> str:
    return "'" * bool(_FORMULA.match(text)) + printable(text)


def _rounded(results: Results) -> list[list[str]]:
    """Only scores are rounded: two parameters that differ have to look it."""
    table = [results.columns]
    for row in results.rows:
        cells = ((row.cell(column), column in row.scores) for column in results.columns)
        table.append(
            [f"{x:.4g}" if is_score and isinstance(x, float) else "" if x is None else str(x) for x, is_score in cells]
        )
    return table
