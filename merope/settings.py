"""The settings of one setup, under Sisyphus's names, and how `settings.py` changes them."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from merope.engines.base import Engine
from merope.engines.local import whole_machine
from merope.errors import SetupError
from merope.hashing import short_hash
from merope.literals import parse_literal
from merope.requirements import Requirements, double_what_ran_out

log = logging.getLogger(__name__)

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"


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
    JOB_USE_TAGS_IN_PATH: bool = False

    # -P keeps the setup directory off sys.path, as it is under the `merope` command.
    SIS_COMMAND: list[str] | str = field(default_factory=lambda: [sys.executable, "-P", "-m", "merope"])
    MAX_SUBMIT_RETRIES: int = 3
    TASK_INPUTS_MUST_BE_AVAILABLE: bool = True
    WAIT_PERIOD_FOR_INPUTS_AVAILABLE: float = 60
    RAISE_VARIABLE_NOT_SET_EXCEPTION: bool = True

    CLEANUP_ENVIRONMENT: bool = True
    DEFAULT_ENVIRONMENT_KEEP: set[str] = field(
        default_factory=lambda: {"CUDA_VISIBLE_DEVICES", "HOME", "PWD", "TMP", "TMPDIR", "USER"}
    )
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
    worker_wrapper: Callable[[Any, str, list[str]], list[str]] = lambda job, task_name, call: call
    check_engine_limits: Callable[[Requirements, Any], Requirements] = lambda current_rqmt, task: current_rqmt
    update_engine_rqmt: Callable[..., Requirements] = double_what_ran_out
    file_caching: Callable[[str], str] = lambda path: path
    on_job_finished: Callable[[Any], None] = lambda job: None
    on_job_failure: Callable[[Any], None] = lambda job: None

    def absolute(self, path: str) -> str:
        """`path` as seen from the setup directory."""
        return os.path.join(self.BASE_DIR, path)

    def load(self, environment: Mapping[str, str]) -> None:
        """Run the settings files, then apply the `SIS_<KEY>` variables."""
        namespace = vars(self)
        # Settings files use `os` and `sys` unimported, and their functions are pickled under this module name.
        namespace.update(__name__="sisyphus.global_settings", os=os, sys=sys)
        named = environment.get("SIS_GLOBAL_SETTINGS_FILE")
        for name in filter(None, ("settings.py" if named is None else named).split(":")):
            path = self.absolute(name)
            if os.path.isfile(path):
                namespace["__file__"] = path
                with open(path, "rb") as file:
                    exec(compile(file.read(), path, "exec", dont_inherit=True), namespace)
            elif named:
                raise SetupError(f"SIS_GLOBAL_SETTINGS_FILE names {path}, which does not exist.")
        for variable, text in environment.items():
            if variable.startswith("SIS_"):
                key = variable.removeprefix("SIS_")
                namespace[key] = _from_text(key, text)

    def warn_of_misspellings(self) -> None:
        import difflib

        known = [setting.name for setting in fields(self)]
        for key, value in vars(self).items():
            if key not in known and (key.isupper() or callable(value)):
                for near in difflib.get_close_matches(key, known, n=1, cutoff=0.88):
                    log.warning("The setting %s means nothing to Merope. Did you mean %s?", key, near)


def _from_text(key: str, text: str) -> Any:
    try:
        return parse_literal(text)
    except ValueError:
        return text.split(":") if key == "IMPORT_PATHS" else text
