"""The settings of one setup, under Sisyphus's names, and how `settings.py` changes them."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from merope.engines.base import Engine
from merope.engines.local import whole_machine
from merope.errors import SetupError
from merope.import_names import known_as
from merope.literals import parse_literal
from merope.objects.hashing import short_hash
from merope.passive_settings import PASSIVE_SETTINGS
from merope.requirements import Requirements, double_what_ran_out
from merope.worker_call import OWN_COMMAND

log = logging.getLogger(__name__)

_KEPT_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HOME", "PWD", "SGE_STDERR_PATH", "SGE_TASK_ID", "TMP", "TMPDIR", "USER")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"


# Recipes give these two defaults to jobs, so they need names to be hashed and pickled by.
@known_as("sisyphus.global_settings")
def file_caching(path: str) -> str:
    return path


@known_as("sisyphus.global_settings")
def worker_wrapper(job: Any, task_name: str, call: list[str]) -> list[str]:
    return call


@dataclass(kw_only=True, eq=False)
class Settings:
    """Also the namespace in which `settings.py` runs, so it holds the user's own keys beside these."""

    BASE_DIR: str
    WORK_DIR: str = "work"
    ALIAS_DIR: str = "alias"
    OUTPUT_DIR: str = "output"
    ALIAS_AND_OUTPUT_SUBDIR: str = ""
    FINISHED_LOG: str | None = "log/finished.log"
    IMPORT_PATHS: list[str] = field(default_factory=lambda: ["config", "recipe", "recipe/"])
    TMP_PREFIX: str = field(default_factory=lambda: os.path.join(os.environ.get("TMPDIR", "/tmp"), "sis_"))
    TEAM_SHARE_DIR: str | None = None
    JOB_USE_TAGS_IN_PATH: bool = False
    CONFIG_FILE_DEFAULT: str = "config.py"
    CONFIG_FUNCTION_DEFAULT: str = "config.main"

    SIS_COMMAND: list[str] | str = field(default_factory=lambda: list(OWN_COMMAND))
    MAX_SUBMIT_RETRIES: int = 3
    CLEAR_ERROR: bool = False
    PRINT_ERROR: bool = True
    PRINT_ERROR_LINES: int = 40
    TASK_INPUTS_MUST_BE_AVAILABLE: bool = True
    WAIT_PERIOD_FOR_INPUTS_AVAILABLE: float = 60
    WAIT_PERIOD_JOB_FS_SYNC: float = 30

    JOB_AUTO_CLEANUP: bool = True
    JOB_CLEANUP_KEEP_WORK: bool = False
    JOB_CLEANUP_KEEP_INPUT: bool = True
    JOB_CLEANER_INTERVAL: float = 60
    WAIT_PERIOD_JOB_CLEANUP: float = 10

    AUTO_SET_JOB_INIT_ATTRIBUTES: bool = False
    DELAYED_CHECK_FOR_WORKER: bool = False
    INCLUDE_CREATOR_STATE: bool = False
    LEGACY_PATH_CONVERSION: bool = False
    LEGACY_VARIABLE_CONVERSION: bool = False
    RAISE_VARIABLE_NOT_SET_EXCEPTION: bool = True
    JOB_ADD_STACKTRACE_WITH_DEPTH: float = 0
    JOB_ADD_STACKTRACE_MAX_COUNT: int | None = 5

    CLEANUP_ENVIRONMENT: bool = True
    DEFAULT_ENVIRONMENT_KEEP: set[str] = field(default_factory=lambda: set(_KEPT_VARIABLES))
    DEFAULT_ENVIRONMENT_SET: dict[str, Any] = field(
        default_factory=lambda: {
            "LANG": "en_US.UTF-8",
            "MKL_NUM_THREADS": 1,
            "OMP_NUM_THREADS": 1,
            "PATH": _SYSTEM_PATH,
            "SHELL": "/bin/bash",
        }
    )

    SIS_HASH: Callable[[Any], str] = short_hash
    engine: Callable[[], Engine] = whole_machine
    worker_wrapper: Callable[[Any, str, list[str]], list[str]] = worker_wrapper
    check_engine_limits: Callable[[Requirements, Any], Requirements] = lambda current_rqmt, task: current_rqmt
    update_engine_rqmt: Callable[..., Requirements] = double_what_ran_out
    file_caching: Callable[[str], str] = file_caching
    on_job_finished: Callable[[Any], None] = lambda job: None
    on_job_failure: Callable[[Any], None] = lambda job: None

    GLOBAL_SETTINGS_FILE_CONTENT: str = ""

    def absolute(self, path: str) -> str:
        """`path` as seen from the setup directory."""
        name = os.fspath(path)
        return name if name[:1] == "/" else f"{self.BASE_DIR.rstrip('/')}/{name}"  # several times quicker than join

    def load(self) -> None:
        """Run the settings files, then apply the `SIS_<KEY>` variables."""
        # Settings files use these names unimported, and their functions are pickled under this module name.
        vars(self).update(
            PASSIVE_SETTINGS,
            __name__="sisyphus.global_settings",
            logging=logging,
            os=os,
            sys=sys,
            update_global_settings_from_env=self._load_environment,
            update_global_settings_from_file=self._load_file,
        )
        named = os.environ.get("SIS_GLOBAL_SETTINGS_FILE")
        if named is not None or os.path.isfile(self.absolute("settings.py")):
            for name in filter(None, ("settings.py" if named is None else named).split(":")):
                self._load_file(name)
        self._load_environment()

    def warn_of_misspellings(self) -> None:
        import difflib

        known = [*(setting.name for setting in fields(self)), *PASSIVE_SETTINGS]
        for key, value in vars(self).items():
            if (
                key not in known
                and not key.startswith("_")
                and (key.upper() in known or key.isupper() or callable(value))
            ):
                spelling = key if callable(value) else key.upper()
                for near in difflib.get_close_matches(spelling, known, n=1, cutoff=0.88):
                    if near not in key or len(key) < len(near) + 2:  # `OUTPUT_DIR_2` is no slip of the finger
                        log.warning("The setting %s means nothing to Merope. Did you mean %s?", key, near)

    def _load_file(self, name: str) -> None:
        path = self.absolute(name)
        if not os.path.isfile(path):
            raise SetupError(f"The settings file {path} does not exist. Check its name.")
        with open(path, "rb") as file:
            source = file.read()
        vars(self)["__file__"] = path
        exec(compile(source, path, "exec", dont_inherit=True), vars(self))
        self.GLOBAL_SETTINGS_FILE_CONTENT += f"##### Settings file: {name} #####\n{source.decode(errors='replace')}\n"

    def _load_environment(self) -> None:
        keys = [variable.removeprefix("SIS_") for variable in os.environ if variable.startswith("SIS_")]
        values = {key: _from_text(key, os.environ[f"SIS_{key}"]) for key in keys}
        vars(self).update(values)
        if values:
            lines = ["##### Settings from environment #####", *(f"{key} = {value!r}" for key, value in values.items())]
            self.GLOBAL_SETTINGS_FILE_CONTENT += "\n".join(lines) + "\n"


def _from_text(key: str, text: str) -> Any:
    try:
        return parse_literal(text)
    except ValueError:
        return text.split(":") if key == "IMPORT_PATHS" else text
