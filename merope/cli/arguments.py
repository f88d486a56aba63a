"""The commands and their flags. Those of `manager`, `console`, `shortcut` and `worker` are Sisyphus's."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Sequence

_JOB_HELP = "an alias, a job id, a unique part of either, or a path"
_PATTERN_HELP = "a part of an alias or id; * and ? are wildcards"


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
        ("run", [], _run, "run all jobs that the outputs need; exit 0 only if every output is there"),
        ("check", [], _check, "try each unfinished training and forward job for one step, before anything is queued"),
        ("status", [], _inspect, "count the jobs, and list those that run, have failed or are blocked"),
        ("why", [], _about_job, "show how a job differs from the nearest earlier one, and so why it has to run"),
        ("diff", [], _diff, "show how two jobs differ"),
        ("show", [], _about_job, "show a job's parameters, inputs, outputs, provenance and attempts"),
        ("logs", [], _logs, "print a job's log"),
        ("results", [], _results, "compare experiments by the parameters that differ, and their scores"),
        ("web", [], _web, "serve a live, read-only view of the setup on this machine"),
        ("manager", ["m"], _manager, "as run, but show the jobs and ask first"),
        ("console", ["c"], _console, "open a Python prompt with the graph loaded"),
        ("shortcut", ["s"], _shortcut, "call one of the console's tools on the graph"),
        ("cancel", [], _cancel, "end the workers of jobs, on any engine, and start no more until they are retried"),
        ("retry", [], _retry, "let failed or cancelled jobs run again, keeping their files"),
        ("continue", [], _continue, "reopen a finished job that the recipe now asks more of, such as more epochs"),
        ("accept", [], _configs, "stop warning of the code that has changed behind finished jobs"),
        ("clean", [], _clean, "list the jobs that no config reaches, or delete them"),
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
    _json(command)


def _json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object")


def _run(command: argparse.ArgumentParser) -> None:
    _inspect(command)
    summary = "only list what would run, why, and for how many hours"
    command.add_argument(
        "--dry-run", dest="command", action="store_const", const="dry_run", default="run", help=summary
    )


def _inspect(command: argparse.ArgumentParser) -> None:
    _configs(command)
    _json(command)


def _about_job(command: argparse.ArgumentParser) -> None:
    command.add_argument("job", metavar="JOB", help=_JOB_HELP)
    _inspect(command)


def _diff(command: argparse.ArgumentParser) -> None:
    command.add_argument("old", metavar="A", help=_JOB_HELP)
    command.add_argument("new", metavar="B")
    _inspect(command)


def _logs(command: argparse.ArgumentParser) -> None:
    command.add_argument("job", metavar="JOB", help=_JOB_HELP)
    command.add_argument("-f", "--follow", action="store_true", help="go on until the job has finished or failed")
    command.add_argument("-n", "--lines", type=int, metavar="N", help="only the last N")
    command.add_argument("--task", help="such as run or run.3 (default: a failed, a running or the longest one)")
    _json(command)


def _results(command: argparse.ArgumentParser) -> None:
    command.add_argument("pattern", nargs="?", default="", metavar="PATTERN", help=_PATTERN_HELP)
    _inspect(command)
    command.add_argument("--sort", metavar="COLUMN", help="lowest first")
    command.add_argument("--reverse", action="store_true", help="highest first")
    command.add_argument("--best", metavar="SCORE", help="show the epoch in which this is lowest, not the last")
    command.add_argument("--format", choices=("text", "markdown", "csv", "json"), default="text")
    command.add_argument("--plot", nargs="?", const="results.png", metavar="FILE", help="also draw the curves")


def _web(command: argparse.ArgumentParser) -> None:
    _inspect(command)
    command.add_argument("--port", type=int, default=0, help="default: any free one")


def _clean(command: argparse.ArgumentParser) -> None:
    _inspect(command)
    command.add_argument("--match", default="", metavar="PATTERN", help=_PATTERN_HELP)
    command.add_argument("--older-than", type=float, metavar="DAYS", help="only jobs not written to since then")
    command.add_argument("--larger-than", default="0", metavar="SIZE", help="in gigabytes, or such as 500M")
    command.add_argument("--delete", action="store_true", help="delete what would be listed")


def _manager(command: argparse.ArgumentParser) -> None:
    _configs(command)
    switch = functools.partial(command.add_argument, action="store_true")
    switch("-r", dest="run", help="start without asking")
    switch("-co", dest="clear_errors", help="first set failed jobs aside, so that they run anew")
    switch("-cio", dest="clear_interrupts", help="the same for interrupted jobs that cannot be resumed")
    switch("-io", dest="ignore", help="leave failed and interrupted jobs as they are, without asking")
    switch("-i", "--interactive", help="ask before each job")
    switch("--ui", help="accepted: a terminal gets a live table anyway")
    command.add_argument("--http", type=int, metavar="PORT", help="serve the web view while the manager runs")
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
