"""`merope show`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.insight.dossier import dossier_of
from merope.insight.history import History
from merope.insight.plan import Plan
from merope.views.dossier import dossier_text


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph_if_possible()
        plan, history = Plan(inspection.workspace), History(inspection.workspace)
        inspection.show(dossier_of(history.find(arguments.job), history, plan), dossier_text)
    return 0
