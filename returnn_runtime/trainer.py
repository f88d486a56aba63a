"""The process that runs a config, with or without a supervisor above it."""

import faulthandler
import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from returnn_runtime.config import Config, as_global_config, read_options
from returnn_runtime.config.process import ProcessOptions
from returnn_runtime.errors import Interrupted
from returnn_runtime.log import logger, logging_to
from returnn_runtime.supervisor import Failure, Link
from returnn_runtime.upstream import claim_returnn_name


def run_trainer(files: Sequence[str], overrides: Mapping[str, str], link: Link | None) -> int:
    """Load the config, do its task, and return the exit status."""
    faulthandler.enable()
    allow_many_open_files()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # what was printed survives a SIGKILL
    with ExitStack() as log:
        log.enter_context(logging_to())
        try:
            _run(files, overrides, link or Link(), log)
        except Interrupted as stop:
            if link:
                link.interrupted(stop.signal)
            else:
                logger.error("Interrupted by %s.", signal.Signals(stop.signal).name)
            return 128 + stop.signal
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except (Exception, SystemExit) as error:  # a step that calls sys.exit(0) has not completed the task
            if link:
                link.failed(Failure.of(error))  # the supervisor logs it, after all else
            else:
                logger.error("%s", Failure.of(error).details)
            return 1
    return 0


def _run(files: Sequence[str], overrides: Mapping[str, str], link: Link, log: ExitStack) -> None:
    claim_returnn_name()
    with as_global_config(Config()) as config:
        config.load(files, overrides)
    claim_returnn_name()  # for child processes, in case the config has changed the paths
    options = read_options(ProcessOptions, config.typed_dict)
    log.enter_context(logging_to(options.log_files, options.verbosity))
    restart = options.use_train_proc_manager and options.task == "train"
    hang_seconds = options.hang_timeout_seconds if restart else None
    link.configured(
        restart=restart, log_files=options.log_files, verbosity=options.verbosity, hang_seconds=hang_seconds
    )
    if options.PYTORCH_CUDA_ALLOC_CONF:
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = options.PYTORCH_CUDA_ALLOC_CONF

    from returnn_runtime.engine.tasks import config_warnings, run_task  # imports torch, which reads the environment

    for warning in config_warnings(config):
        logger.warning("%s", warning)
    if options.task == "train":
        rank = f", rank {os.environ['RANK']}" if "RANK" in os.environ else ""
        logger.info("Trainer started, pid %d%s", os.getpid(), rank)
    run_task(config, link)
    link.completed()


def allow_many_open_files() -> None:
    """An HDF file takes up to three descriptors, so the usual limit of 1024 would end at 340 shards."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
