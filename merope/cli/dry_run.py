"""`merope run --dry-run`"""

from __future__ import annotations

import argparse

from merope.cli import session
from merope.cli.inspection import inspecting
from merope.insight.forecast import forecast
from merope.insight.plan import Plan
from merope.views.status import forecast_text


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        session.load_graph(inspection.workspace, arguments)
        plan = Plan(inspection.workspace)
        session.warn_of_drift(inspection.workspace)
        inspection.show(forecast(plan), forecast_text)
    return 0
