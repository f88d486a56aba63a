"""The `merope` command."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from merope.errors import SetupError, user_traceback
from merope.import_names import claim_sisyphus

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    claim_sisyphus()
    # Each command imports only what it needs: every task pays for the worker's imports.
    command = importlib.import_module(f"merope.cli.{arguments.command}")
    try:
        status: int = command.main(arguments)
    except SetupError as error:
        print(f"merope: {error}", file=sys.stderr)
        return 1
    except (Exception, SystemExit) as error:  # sys.exit(0) in a recipe must not pass for success
        print(user_traceback(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="merope", description="Runs experiments that are declared in a recipe.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    init = command("init", "write a setup directory that is ready to run")
    init.add_argument("directory", metavar="DIR")
    init.add_argument("--example", metavar="NAME", help="start from a bundled example, such as g2p")

    run = command("run", "run all jobs that the outputs need; exit 0 only if every output is there")
    run.add_argument(
        "configs",
        nargs="*",
        metavar="CONFIG",
        help="a file such as config/asr.py or a function such as config.asr.baseline (default: config.py, config.main)",
    )

    retry = command("retry", "let failed jobs run again with the next `merope run`, keeping their files")
    retry.add_argument("jobs", nargs="+", metavar="JOB", help="an alias, a job id, a unique part of one, or a path")
    retry.add_argument("--fresh", action="store_true", help="set the job's directory aside and start from nothing")

    worker = command("worker", "run one task of a job in this process; engines call this")
    worker.add_argument("job", metavar="JOB")
    worker.add_argument("task", metavar="TASK")
    worker.add_argument("number", nargs="?", type=int, default=1, metavar="N", help="the task id in an array")
    worker.add_argument("--redirect_output", action="store_true", help="print to the task's log")
    return parser
