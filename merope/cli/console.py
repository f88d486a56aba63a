"""`merope console`"""

from __future__ import annotations

import argparse
import code
import contextlib
import importlib.util
import logging
import sys
from typing import Any

from merope import toolkit
from merope.cli import session
from merope.configs import load_configs

_BANNER = "`tk` is imported. Try tk.find_job('name'), tk.job_info(job), tk.run_job(job) or tk.sis_graph.jobs()."


def main(arguments: argparse.Namespace) -> int:
    with session.opened(arguments.log_level or logging.INFO) as workspace:
        names: dict[str, Any] = {"tk": toolkit, "config_files": arguments.configs}
        if arguments.load:
            names["jobs"] = [toolkit.load_job(place) for place in arguments.load]
            print("\n".join(f"jobs[{number}]: {job}" for number, job in enumerate(names["jobs"])))
        elif not arguments.skip_config:
            load_configs(workspace, arguments.configs)
        try:
            for source in arguments.code:
                exec(compile(source, "<-c>", "exec", dont_inherit=True), names)
            if not arguments.script:
                _interact(names)
        except SystemExit as leaving:
            if not isinstance(leaving.code, int | None):
                raise
            return leaving.code or 0
    return 0


def _interact(names: dict[str, Any]) -> None:
    """With IPython where it is installed and there is a terminal."""
    print(_BANNER)
    if sys.stdin.isatty():
        if importlib.util.find_spec("IPython"):
            importlib.import_module("IPython").start_ipython(argv=[], user_ns=names)
            return
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # gives the prompt a history
    code.interact(banner="", local=names, exitmsg="")
