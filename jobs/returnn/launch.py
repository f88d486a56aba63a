"""Choose the runtime and the device of a job, and build the command that starts it."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from jobs.lib.files import located
from returnn_runtime.upstream import COMPAT_ROOT
from sisyphus import gs, tk

Location: TypeAlias = "tk.Path | str | os.PathLike[str]"


@dataclass(frozen=True)
class Command:
    """An argument list, and the variables to add to its environment."""

    arguments: list[str]
    environment: dict[str, str]
    takes_warning: bool = False
    """Whether SIGUSR1 has it save its state and stop."""

    def write_script(self, path: str) -> None:
        """Leave a script behind with which a person can start the same run by hand."""
        words = ["env", *(f"{name}={value}" for name, value in self.environment.items()), *self.arguments]
        Path(path).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
        os.chmod(path, 0o755)


def argument_or_setting(argument: Location | None, setting: str) -> Location | None:
    location: Location | None = getattr(gs, setting, None) if argument is None else argument
    return location


def runtime_command(
    python: Location | None,
    root: Location | None,
    config_file: tk.Path,
    *,
    threads: float,
    launcher: Sequence[str] = (),
) -> Command:
    """``launcher`` holds arguments to Python that go before a RETURNN's, or in place of the bundled runtime's."""
    environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, int(threads))))
    if root is None:
        entry = [] if launcher else ["-m", "returnn_runtime"]
    elif os.path.isfile(script := os.path.join(folder := located(root), "rnn.py")):
        entry = [script]
    elif os.path.isfile(os.path.join(folder, "returnn", "__main__.py")):
        entry = ["-m", "returnn"]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        # RETURNN restarts itself as the script returnn/__main__.py, whose folder has a `torch` of its own.
        environment["PYTHONSAFEPATH"] = "1"
    else:
        raise FileNotFoundError(
            f"{folder} holds neither rnn.py nor a returnn package. "
            "Correct returnn_root or the setting RETURNN_ROOT, or leave both out to use the bundled runtime."
        )
    return Command([_interpreter(python), *launcher, *entry, config_file.get_path()], environment)


def tool_command(python: Location | None, root: Location | None, script: str, arguments: Sequence[str]) -> Command:
    """A script in ``tools/`` of the root, or of the bundled one. RETURNN's package comes without that folder."""
    file = os.path.join(COMPAT_ROOT if root is None else located(root), "tools", script)
    if not os.path.isfile(file):
        raise FileNotFoundError(
            f"{file} does not exist. Name a checkout of RETURNN in returnn_root or the setting RETURNN_ROOT, "
            "or leave both out to use the bundled tool."
        )
    return Command([_interpreter(python), file, *arguments], {})


def choose_device(device: str | None, configured: str | None = None) -> str:
    """The job's argument, else the device in its config, else what the engine has."""
    if device is None and configured:
        return "cpu" if configured == "cpu" else "gpu"
    if device is None:
        return "gpu" if _has_gpu(tk.cached_engine()) else "cpu"
    if device not in ("cpu", "gpu"):
        raise ValueError(f'device must be "cpu", "gpu" or None, not {device!r}.')
    return device


def _has_gpu(engine: Any) -> bool:
    if hasattr(engine, "default_engine"):
        return _has_gpu(engine.engines[engine.default_engine])
    if hasattr(engine, "max_resources"):
        return bool(engine.max_resources.get("gpu"))
    return True  # a cluster


def _interpreter(python: Location | None) -> str:
    if python is None:
        return sys.executable
    if isinstance(python, str) and os.sep not in python:
        return shutil.which(python) or python
    return located(python)
