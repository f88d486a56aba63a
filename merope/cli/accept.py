"""`merope accept`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.graph import graph
from merope.insight.drift import accept, find_drift
from merope.views.text import listed, printable


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph()
        if drifts := find_drift(inspection.workspace.settings, graph.jobs):
            accept(inspection.workspace.settings, drifts)
    lines = [f"Accepted the change of {drift.code}, behind {listed(drift.jobs)}." for drift in drifts]
    print(printable("\n".join(lines)) or "No code has changed behind a finished job.")
    return 0
