"""Sisyphus's constants, and those of its settings that tune what Merope does not have.

Recipes and settings files read and set them, so they exist. Changing one has no effect.
"""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

_STATES = (
    *("input_path", "input_missing", "waiting", "runnable", "hold", "queue", "queue_error", "running", "unknown"),
    *("interrupted_resumable", "interrupted_not_resumable", "retry_error", "error", "finished"),
)

PASSIVE_SETTINGS: MappingProxyType[str, Any] = MappingProxyType(
    {
        **{f"STATE_{state.upper()}": state for state in _STATES},
        # The layout
        "CMD_WORKER": "worker",
        "CONFIG_PREFIX": "config",
        "ENGINE_LOG": "log",
        "ENGINE_SUBMIT": "submit_log",
        "GLOBAL_SETTINGS_FILE": "settings.py",
        "JOB_FINISHED_ARCHIVE": "finished.tar.gz",
        "JOB_FINISHED_MARKER": "finished",
        "JOB_INFO": "info",
        "JOB_INPUT": "input",
        "JOB_LOG": "log",
        "JOB_LOG_ENGINE": "engine",
        "JOB_OUTPUT": "output",
        "JOB_SAVE": "job.save",
        "JOB_WORK_DIR": "work",
        "PLOGGING_FILE": "usage",
        "RECIPE_PREFIX": "recipe",
        "TEST_DIR": "tests",
        # Fixed waits, caches and thread pools
        "CACHE_FINISHED_RESULTS": False,
        "CACHE_FINISHED_RESULTS_MAX_SIZE": 1024,
        "CACHE_FINISHED_RESULTS_PATH": "finished_results_cache.pkl",
        "FILESYSTEM_CACHE_TIME": 30,
        "GRAPH_WORKER": 16,
        "JOB_CLEANER_WORKER": 5,
        "JOB_MAX_NUMBER_OF_LOCKS": 100,
        "MANAGER_SUBMIT_WORKER": 10,
        "SKIP_IS_FINISHED_TIMEOUT": False,
        "WAIT_PERIOD_BETWEEN_CHECKS": 30,
        "WAIT_PERIOD_CACHE": 20,
        "WAIT_PERIOD_HTTP_RETRY_BIND": 10,
        "WAIT_PERIOD_MTIME_OF_INPUTS": 60,
        "WAIT_PERIOD_QSTAT_PARSING": 15,
        "WAIT_PERIOD_SSH_TIMEOUT": 15,
        # Cleaning by keep value
        "CLEANER_PRINT_ALIAS": True,
        "JOB_DEFAULT_KEEP_VALUE": 50,
        # What is printed and drawn
        "ENGINE_NOT_SETUP_WARNING": True,
        "MEMORY_PROFILE_LOG": None,
        "PLOGGING_INTERVAL": 5,
        "PLOGGING_MIN_CHANGE": 0.1,
        "PLOGGING_QUIET": False,
        "PLOGGING_UPDATE_FILE_PERIOD": 60,
        "PRINT_ERROR_TASKS": 1,
        "PRINT_HOLD": True,
        "PRINT_OLD_LOG_FILE_RUNNING": None,
        "PRINT_STALE_STATE_OVERVIEW_PERIOD": None,
        "SHOW_JOB_TARGETS": True,
        "SHOW_VIS_NAME_IN_MANAGER": True,
        "USE_SIGNAL_HANDLERS": False,
        "USE_UI": True,
        "USE_VERBOSE_TRACEBACK": True,
        "VERBOSE_TRACEBACK_TYPE": "ipython",
        "VIS_ABSOLUTE_MERGE_THRESHOLD": 5,
        "VIS_MAX_NODES_PER_VIEW": 500,
        "VIS_RELATIVE_MERGE_THRESHOLD": 0.25,
        "VIS_TIMEOUT": 5,
        "WARNING_ABSPATH": True,
        "WARNING_NO_FUNCTION_CALLED": True,
    }
)
