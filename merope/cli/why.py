"""`merope why`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.graph import graph
from merope.insight.explanation import explain
from merope.insight.history import History
from merope.insight.lineage import Lineage
from merope.views.explanation import why_text


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph()  # the disk alone would answer for the job that the recipe no longer makes
        in_graph = set(graph.jobs())
        history = History(inspection.workspace)
        job = history.find(arguments.job)
        inspection.show(explain(history, Lineage(history, in_graph).predecessor(job), job), why_text)
    return 0
