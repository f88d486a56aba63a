"""`tk`: what recipes, tasks and the console call."""

from merope import graph
from merope.blocks import Block as block
from merope.blocks import set_root_block
from merope.delayed import Delayed
from merope.engines import Engine
from merope.job import Job
from merope.paths import AbstractPath, Path, Variable
from merope.paths import find_paths as extract_paths
from merope.settings_view import gs
from merope.shell import sh
from merope.task import Task
from merope.toolkit import cleaner
from merope.toolkit.console import find_job, find_path, job_info, run_job, setup_job_directory
from merope.toolkit.declaring import (
    Object,
    RelPath,
    input_path,
    is_path,
    register_callback,
    register_output,
    register_report,
    setup_path,
    uncached_path,
)
from merope.toolkit.running import BlockedWorkflow, async_context, async_gather, async_run, run, setup_script_mode
from merope.toolkit.storing import dump, load_file, mktemp, zipped
from merope.toolkit.upkeep import import_work_directory, remove_job_and_descendants
from merope.workdir.preparation import load_job
from merope.workspace import current

__all__ = [
    "AbstractPath",
    "BlockedWorkflow",
    "Delayed",
    "Job",
    "Object",
    "Path",
    "RelPath",
    "Task",
    "Variable",
    "async_context",
    "async_gather",
    "async_run",
    "block",
    "cached_engine",
    "cleaner",
    "dump",
    "extract_paths",
    "find_job",
    "find_path",
    "graph",
    "gs",
    "import_work_directory",
    "input_path",
    "is_path",
    "job_info",
    "load_file",
    "load_job",
    "mktemp",
    "register_callback",
    "register_output",
    "register_report",
    "remove_job_and_descendants",
    "run",
    "run_job",
    "running_in_manager",
    "running_in_worker",
    "set_root_block",
    "setup_job_directory",
    "setup_path",
    "setup_script_mode",
    "sh",
    "sis_graph",
    "sub_block",
    "uncached_path",
    "zipped",
]

sis_graph = graph.graph
sub_block = block


def running_in_worker() -> bool:
    return current().in_worker


def running_in_manager() -> bool:
    """Whether this is `merope run`, `manager` or `console`."""
    return current().in_manager


def cached_engine() -> Engine:
    """The engine that the settings choose."""
    return current().engine
