"""`merope results`"""

from __future__ import annotations

import argparse
import os
import sys

from merope.cli.inspection import inspecting
from merope.errors import SetupError
from merope.insight.plan import Plan
from merope.insight.results import results_of
from merope.views import tables

_FORMATS = {"text": tables.table_text, "markdown": tables.markdown, "csv": tables.csv_text}


def main(arguments: argparse.Namespace) -> int:
    pattern = arguments.pattern
    if ".py(" in pattern or (pattern.endswith(".py") and os.path.isfile(pattern)):
        pattern, arguments.configs = "", [pattern, *arguments.configs]
    arguments.json = arguments.json or arguments.format == "json"
    with inspecting(arguments) as inspection:
        inspection.load_graph()
        results = results_of(Plan(inspection.workspace), pattern, arguments.best)
        if not results.rows and not arguments.json:
            subject = f"No experiment matches {pattern!r}" if pattern else "There are no experiments yet"
            raise SetupError(f"{subject}. They are the trainings, and the jobs whose numbers are registered outputs.")
        if arguments.sort or arguments.reverse:
            results = results.sorted_by(arguments.sort or "name", reverse=arguments.reverse)
        inspection.show(results, _FORMATS.get(arguments.format, tables.table_text))
    if arguments.plot:
        from merope.views.plot import plot_curves

        plot_curves(results, arguments.plot)
        print(f"The curves are in {arguments.plot}.", file=sys.stderr)
    return 0
