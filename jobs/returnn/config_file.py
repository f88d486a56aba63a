"""A job's `returnn.config`, which is written again for each attempt."""

from __future__ import annotations

import difflib
from pathlib import Path

from jobs.returnn.config import ReturnnConfig
from sisyphus import tk


def write_config(config: ReturnnConfig, output: tk.Path) -> None:
    """What has changed since the last attempt, in the recipe or by an edit of the file, goes into the task's log."""
    file = Path(output.get_path())
    before = _lines(file) if file.exists() else None
    config.write(file)
    if before is not None:
        for line in difflib.unified_diff(before, _lines(file), "the config so far", "the config now", lineterm="", n=1):
            print(line)


def _lines(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8", errors="replace").splitlines()
