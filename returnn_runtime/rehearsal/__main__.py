"""`python -m returnn_runtime.rehearsal REQUEST REPORT`, or this file as a script in a Python without Merope."""

import faulthandler
import gc
import importlib.util
import multiprocessing
import os
import signal
import sys
from pathlib import Path


def main(request_file: Path, report_file: Path) -> None:
    from returnn_runtime.rehearsal import exchange
    from returnn_runtime.rehearsal.judge import judge

    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)  # at the time limit, this shows what hangs
    gc.set_threshold(100_000)  # most of a rehearsal is imports, which leave little to collect
    request = exchange.read(request_file, exchange.Request)
    if request.returnn_root:
        sys.path.insert(0, request.returnn_root)
        from returnn_runtime.rehearsal.original import perform
    else:
        from returnn_runtime.rehearsal.bundled import perform
    exchange.write(report_file, judge(request, perform))


def _offer_own_package() -> None:
    """Not through `sys.path`: the packages beside this one are built for another Python."""
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
    spec = importlib.util.spec_from_file_location("returnn_runtime", here.parent / "__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    if not __package__:
        _offer_own_package()
    main(*map(Path, sys.argv[1:]))
    for helper in multiprocessing.active_children():
        helper.kill()
    sys.stdout.flush()
    os._exit(0)  # without waiting for the config's threads, or for torch to be taken down
