"""`merope status`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.insight.plan import Plan
from merope.insight.status import status_of
from merope.views.status import status_text


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph()
        inspection.show(status_of(Plan(inspection.workspace)), status_text)
    return 0
