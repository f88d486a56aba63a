"""The command line: `python -m returnn_runtime CONFIG [++key value ...]`."""

import sys
from collections.abc import Sequence

from returnn_runtime.errors import ConfigError
from returnn_runtime.supervisor import Link, supervise
from returnn_runtime.supervisor.under_launcher import begin_rank
from returnn_runtime.upstream import COMPAT_ROOT

_USAGE = """usage: python -m returnn_runtime CONFIG... [++key value]...
       python -m returnn_runtime --print-root

Runs the task of a RETURNN config, by default training. Each ++key value overrides a setting.
With ++use_train_proc_manager False the task runs in this very process, as profilers need it.
--print-root shows the folder that makes this runtime the returnn_root of i6_core's jobs."""


def main() -> int:
    """Act on `sys.argv`, and return the exit status. The trainer is this same command, run again."""
    if {"-h", "--help"} & set(sys.argv[1:2]):
        print(_USAGE)
        return 0
    if sys.argv[1:] == ["--print-root"]:
        print(COMPAT_ROOT)
        return 0
    try:
        files, overrides = parse_arguments(sys.argv[1:])
    except ConfigError as error:
        print(f"{_USAGE}\n\nerror: {error}", file=sys.stderr)
        return 2
    if (link := Link.inherited()) is None:
        begin_rank()
    if link is None and overrides.get("use_train_proc_manager", "").lower() not in ("false", "0"):
        return supervise([sys.executable, *sys.orig_argv[1:]])

    from returnn_runtime.trainer import run_trainer  # the supervisor has no use for it

    return run_trainer(files, overrides, link)


def parse_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The config files, and the text of each override."""
    files, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument.startswith("++"):
            if (value := next(remaining, None)) is None:
                raise ConfigError(f"{argument} needs a value.")
            overrides[argument[2:]] = value[1:] if value.startswith("+-") else value  # RETURNN's negative numbers
        elif argument.startswith("-"):
            raise ConfigError(f"there is no flag {argument}. Settings are given as ++key value.")
        else:
            files.append(argument)
    if not files:
        raise ConfigError("name a config file.")
    return files, overrides
