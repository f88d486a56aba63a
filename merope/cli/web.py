"""`merope web`"""

from __future__ import annotations

import argparse

from merope.cli.inspection import inspecting
from merope.web.server import WebServer


def main(arguments: argparse.Namespace) -> int:
    with inspecting(arguments) as inspection:
        inspection.load_graph()
        with WebServer(inspection.workspace, arguments.port) as server:
            inspection.show({"url": server.url}, lambda _: f"{server.invitation}\nCtrl-C ends it.")
            server.serve_forever()
    return 0
