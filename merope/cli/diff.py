"""`merope diff`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.insight.explanation import explain
from merope.insight.history import History
from merope.views.explanation import diff_text


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph_if_possible()
        history = History(inspection.workspace)
        inspection.show(explain(history, history.find(arguments.old), history.find(arguments.new)), diff_text)
    return 0
