"""The software that an attempt runs with, as its worker finds it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

_GIT_SECONDS = 20


def describe_software(setup: str, source_files: Iterable[str]) -> dict[str, Any]:
    """`source_files` are the job's. Their repositories are described, and the setup's."""
    files_in: dict[str | None, list[str]] = defaultdict(list, {_repository_of(setup): []})
    for file in map(os.path.realpath, source_files):
        files_in[_repository_of(os.path.dirname(file))].append(file)
    return {
        "python": sys.version.split()[0],
        "git": {root: _git_state(root, files) for root, files in files_in.items() if root},
        "packages": _packages(),
    }


def _repository_of(folder: str) -> str | None:
    # A virtual environment may lie in a repository, but is no part of it.
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, name = os.path.split(folder)
        if name in ("", "site-packages"):
            return None
    return folder


def _git_state(root: str, source_files: list[str]) -> dict[str, Any]:
    """Both values are None where git cannot tell."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=normal", "-z"]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=_GIT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return {"commit": None, "dirty": None}
    entries = os.fsdecode(done.stdout).split("\0")[:-1]
    commit = next((entry.split()[-1] for entry in entries if entry.startswith("# branch.oid ")), None)
    # A setup is full of untracked results. They matter only if the job's own source is among them.
    untracked = tuple(os.path.join(root, entry[2:]) for entry in entries if entry.startswith("? "))
    dirty = any(entry[0] not in "#?" for entry in entries) or any(file.startswith(untracked) for file in source_files)
    return {"commit": None if commit == "(initial)" else commit, "dirty": dirty}


def _packages() -> dict[str, str]:
    """From the names of the metadata folders: `importlib.metadata` would open each, for every task."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for entry in os.listdir(folder or "."):
                stem, kind = os.path.splitext(entry)
                if kind in (".dist-info", ".egg-info") and len(parts := stem.split("-")) > 1:
                    versions.setdefault(parts[0].lower(), parts[1])
    return dict(sorted(versions.items()))
