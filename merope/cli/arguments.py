"""The commands and their flags. Those of `manager`, `console`, `shortcut` and `worker` are Sisyphus's."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Sequence

_JOB_HELP = "an alias, a job id, a unique part of one, or a path"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments = parser().parse_args(argv)
    arguments.configs = [*arguments.config, *getattr(arguments, "configs", ())]
    return arguments


@functools.cache  # so that the fork server builds it once for all workers
def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="merope", description="Runs experiments that are declared in a recipe.")
    top.add_argument("--log_level", type=int, metavar="N", help="10 shows debug messages; 30 hides the progress")
    top.add_argument("--config", action="append", default=[], help="a CONFIG for the command; may be repeated")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for name, aliases, add_flags, summary in (
        ("init", [], _init, "write a setup directory that is ready to run"),
        ("run", [], _configs, "run all jobs that the outputs need; exit 0 only if every output is there"),
        ("check", [], _check, "try each unfinished training and forward job for one step, before anything is queued"),
        ("manager", ["m"], _manager, "as run, but show the jobs and ask first"),
        ("console", ["c"], _console, "open a Python prompt with the graph loaded"),
        ("shortcut", ["s"], _shortcut, "call one of the console's tools on the graph"),
        ("cancel", [], _cancel, "end the workers of jobs, on any engine, and start no more until they are retried"),
        ("retry", [], _retry, "let failed or cancelled jobs run again, keeping their files"),
        ("continue", [], _continue, "reopen a finished job that the recipe now asks more of, such as more epochs"),
        ("worker", [], _worker, "run one task of a job in this process; engines call this"),
    ):
        command = commands.add_parser(name, aliases=aliases, help=summary, description=summary)
        command.set_defaults(command=name)  # the module that runs it
        add_flags(command)
    return top


def _init(command: argparse.ArgumentParser) -> None:
    command.add_argument("directory", metavar="DIR")
    command.add_argument("--example", metavar="NAME", help="start from a bundled example, such as g2p")


def _configs(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "configs",
        nargs="*",
        metavar="CONFIG",
        help="a file such as config/asr.py or a function such as config.asr.baseline (default: config.py, config.main)",
    )


def _check(command: argparse.ArgumentParser) -> None:
    _configs(command)
    command.add_argument("--time-limit", type=float, default=300, metavar="SECONDS", help="for each job (default: 300)")
    command.add_argument("--parallel", type=int, metavar="N", help="jobs to try at once (default: one for each core)")
    command.add_argument("--json", action="store_true", help="print the results as one JSON object")


def _manager(command: argparse.ArgumentParser) -> None:
    _configs(command)
    switch = functools.partial(command.add_argument, action="store_true")
    switch("-r", dest="run", help="start without asking")
    switch("-co", dest="clear_errors", help="first set failed jobs aside, so that they run anew")
    switch("-cio", dest="clear_interrupts", help="the same for interrupted jobs that cannot be resumed")
    switch("-io", dest="ignore", help="leave failed and interrupted jobs as they are, without asking")
    switch("-i", "--interactive", help="ask before each job")
    switch("--ui", help="accepted: a terminal gets a live table anyway")
    command.add_argument("--http", type=int, metavar="PORT", help="accepted with a warning: there is no web view")
    command.add_argument("--fs", "--filesystem", metavar="DIR", help="accepted with a warning: nothing is mounted")


def _console(command: argparse.ArgumentParser) -> None:
    _configs(command)
    repeated = functools.partial(command.add_argument, action="append", default=[])
    repeated("--load", metavar="JOBDIR", help="put this saved job in the list `jobs`, and load no config")
    repeated("-c", dest="code", help="run this first")
    command.add_argument("--skip_config", action="store_true", help="load no config")
    command.add_argument("--script", "-s", action="store_true", help="exit after the code of -c")


def _shortcut(command: argparse.ArgumentParser) -> None:
    tools = command.add_subparsers(dest="tool", required=True, metavar="TOOL")
    clean = tools.add_parser("clean_jobs", help="archive the finished jobs' logs, and delete their work/")
    take = tools.add_parser("import_from_dir", help="link finished jobs from other work directories")
    take.add_argument("--dir", action="append", required=True, help="may be repeated")
    take.add_argument("--use_alias", action="store_true", help="the directories hold aliases; match jobs by those")
    remove = tools.add_parser("remove_job_and_descendants", help="after asking, remove jobs and all that need them")
    remove.add_argument("--job", action="append", default=[], help="a part of a job's directory or alias")
    remove.add_argument("--path", action="append", default=[], help="a part of the name of an input")
    for tool in (clean, take, remove):
        _configs(tool)


def _cancel(command: argparse.ArgumentParser) -> None:
    command.add_argument("jobs", nargs="+", metavar="JOB", help=_JOB_HELP)


def _retry(command: argparse.ArgumentParser) -> None:
    command.add_argument("jobs", nargs="+", metavar="JOB", help=_JOB_HELP)
    command.add_argument("--fresh", action="store_true", help="set the job aside, with all jobs made from its files")
    command.add_argument("--keep_dependents", action="store_true", help="with --fresh: it will give the same results")


def _continue(command: argparse.ArgumentParser) -> None:
    command.set_defaults(command="continue_")
    command.add_argument("job", metavar="JOB", help=_JOB_HELP)
    _configs(command)
    command.add_argument("-y", "--yes", action="store_true", help="set the stale jobs aside without asking")


def _worker(command: argparse.ArgumentParser) -> None:
    command.add_argument("job", metavar="JOB")
    command.add_argument("task", metavar="TASK")
    command.add_argument("number", nargs="?", type=int, default=1, metavar="N", help="the task id in an array")
    command.add_argument("--redirect_output", action="store_true", help="print to the task's log")
    command.add_argument("--queued_for", type=int, metavar="K", help="from a cluster's engine: the attempt to claim")
    command.add_argument("--force_resume", "--fr", action="store_true", help="accepted: by hand, any task is resumed")
    command.add_argument("--engine", metavar="NAME", help="accepted: the task's request names its engine")
