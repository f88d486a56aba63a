"""`merope check`"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import logging
import signal
import sys
import time

from merope.check import report
from merope.check.pool import try_jobs
from merope.check.result import Verdict
from merope.check.scope import find_scope
from merope.cli import session
from merope.engines import machine
from merope.errors import SetupError

_GIGABYTES_PER_TRIAL = 2


def main(arguments: argparse.Namespace) -> int:
    parallel = arguments.parallel
    if parallel is None:
        parallel = max(1, min(machine.cores(), machine.memory() // _GIGABYTES_PER_TRIAL))
    if not (parallel > 0 and arguments.time_limit > 0):
        raise SetupError("--parallel and --time-limit must be above 0.")
    sys.dont_write_bytecode = True  # a recipe may import code from the work directory
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)  # to clean up as after Ctrl-C

    start, stdout, results = time.monotonic(), sys.stdout, {}
    with (
        contextlib.redirect_stdout(sys.stderr if arguments.json else stdout),  # settings and recipes may print
        session.opened(arguments.log_level or logging.WARNING) as workspace,
    ):
        session.load_graph(workspace, arguments)
        scope = find_scope(workspace)
        with contextlib.closing(try_jobs(scope.to_try, parallel=parallel, time_limit=arguments.time_limit)) as tried:
            for subject, result in itertools.chain(scope.doomed.items(), tried):
                results[subject] = result
                if not arguments.json:
                    print(report.result_text(subject, result), flush=True)
        if arguments.json:
            print(report.as_json(scope, results), file=stdout)
        else:
            print("\n" * bool(results) + report.closing_text(scope, results, time.monotonic() - start))
    return int(any(result.verdict is Verdict.FAILED for result in results.values()))
