"""`merope logs`"""

from __future__ import annotations

import argparse
import codecs
import collections
import sys

from merope.cli import session
from merope.cli.inspection import inspecting
from merope.errors import SetupError
from merope.insight import logs
from merope.views.data import as_json
from merope.views.text import listed, log_text
from merope.workdir.layout import JobDirectory
from merope.workdir.lookup import find_job

_LINES_BEFORE_FOLLOWING = 20


def main(arguments: argparse.Namespace) -> int:
    if arguments.json and arguments.follow:
        raise SetupError("--json gives one object, so it cannot follow. Leave out one of the two.")
    if arguments.lines is not None and arguments.lines < 0:
        raise SetupError("--lines takes a number from 0 up.")
    with inspecting(arguments) as inspection:
        job = find_job(inspection.workspace.settings, arguments.job)
    sizes = logs.log_sizes(job)
    name = logs.log_of_task(job, sizes, arguments.task) if arguments.task else logs.main_log(job, sizes)
    if name is None and not arguments.follow:
        raise SetupError(f"{job.name} has no log yet. To wait for it, add -f.")
    most = _LINES_BEFORE_FOLLOWING if arguments.follow and arguments.lines is None else arguments.lines
    if name:
        with logs.opened_log(job, name) as file:
            lines = (
                line.decode(errors="replace") for line in (file if most is None else collections.deque(file, most))
            )
            if arguments.json:
                print(as_json({"id": job.name, "log": name, "logs": sizes, "text": "".join(lines)}, indent=1))
                return 0
            _announce(name, others=[other for other in sizes if other != name])
            session.tolerant_stdout().writelines(map(log_text, lines))
            sizes[name] = file.tell()
    if arguments.follow:
        _follow(job, sizes, shown=name, only=name if arguments.task else None)
    return 0


def _follow(job: JobDirectory, read: dict[str, int], shown: str | None, only: str | None) -> None:
    sys.stdout.flush()
    # A read may end within a character.
    decoders = collections.defaultdict[str, codecs.IncrementalDecoder](
        lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )
    for name, content in logs.follow(job, read, only):
        if name != shown:
            _announce(shown := name, others=[])
        print(log_text(decoders[name].decode(content)), end="", flush=True)


def _announce(name: str, others: list[str]) -> None:
    print(f"==> {name}" + (f"  (with --task: {listed(others)})" if others else ""), file=sys.stderr, flush=True)
