"""The `merope` command."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from merope.cli.arguments import parse
from merope.errors import SetupError, user_traceback
from merope.import_names import claim_sisyphus

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    claim_sisyphus()
    # Each command imports only what it needs: every task pays for the worker's imports.
    command = importlib.import_module(f"merope.cli.{arguments.command}")
    pid = os.getpid()
    try:
        status: int = command.main(arguments)
    except BrokenPipeError:  # as in `merope logs JOB | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except SetupError as error:
        print(f"merope: {error}", file=sys.stderr)
        return 1
    except (Exception, SystemExit) as error:  # sys.exit(0) in a recipe must not pass for success
        if os.getpid() != pid:
            raise  # in a task's own fork, whose exit status is its own
        print(user_traceback(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
