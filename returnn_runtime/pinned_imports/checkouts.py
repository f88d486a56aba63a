"""The folders of a repository, named as RETURNN names them: `<repo>`, and `<repo>@v<date>-<hash>` for each commit."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from returnn_runtime.errors import ConfigError
from returnn_runtime.log import logger

_VERSION = re.compile(r"(\d{8}(?:\d\d){0,3})-([0-9a-f]{7,40})")
_HASH_DIGITS = 12


class InvalidVersion(ConfigError):
    pass


def checkout(store: Path, repo: str, version: str | None) -> Path:
    """One that is there needs neither git nor a network."""
    clone = store / repo
    if not version:
        logger.warning("import_ has no version for %s, so results depend on what is in %s now.", repo, clone)
        return _cloned(clone, repo)
    if not (match := _VERSION.fullmatch(version)):
        raise InvalidVersion(f'import_ got the version {version!r} for {repo}. Give one like "20210929-2243f105ba0b".')
    date, commit = match.groups()
    folder = _existing(clone, commit) or _new(_cloned(clone, repo), commit)
    if not (actual := folder.name.rpartition("@v")[2]).startswith(date):
        raise InvalidVersion(f"import_ got the version {version} for {repo}, but that commit is {actual}.")
    return folder


def _existing(clone: Path, commit: str) -> Path | None:
    for folder in sorted(clone.parent.glob("*@v*-*")):
        name, _, version = folder.name.rpartition("@v")
        known = version.partition("-")[2]
        if name == clone.name and known[: len(commit)] == commit[: len(known)]:
            return folder
    return None


def _cloned(clone: Path, repo: str) -> Path:
    if not clone.exists():
        with _whole_or_not_at_all(clone) as partial:
            _git(clone.parent, "clone", f"https://{repo}", partial)
    return clone


def _new(clone: Path, commit: str) -> Path:
    if not (found := _describe(clone, commit)):
        _git(clone, "fetch")
    if not (found := found or _describe(clone, commit)):
        raise InvalidVersion(f"import_ wants the commit {commit}, which {clone} lacks, also after a fetch.")
    date, full = found
    folder = clone.with_name(f"{clone.name}@v{date}-{full[:_HASH_DIGITS]}")
    with _whole_or_not_at_all(folder) as partial:
        _git(clone, "clone", "--no-checkout", clone, partial)  # all objects come along, also of remote branches
        _git(partial, "checkout", "--detach", full)
    return folder


def _describe(clone: Path, commit: str) -> tuple[str, str] | None:
    flags = ("-1", "--ignore-missing", "--no-show-signature", "--format=%cd %H", "--date=format:%Y%m%d%H%M%S")
    date, _, full = _git(clone, "log", *flags, commit, "--").strip().partition(" ")
    return (date, full) if full.startswith(commit) else None


@contextmanager
def _whole_or_not_at_all(folder: Path) -> Iterator[Path]:
    """Many jobs may start at once. The first to finish wins."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder.parent) as private:
        yield (partial := Path(private, "checkout"))
        try:
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def _git(folder: Path, *arguments: str | Path) -> str:
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise ConfigError("import_ needs git for a version that it has not fetched yet. Install it.") from None
    if done.returncode:
        raise ConfigError(
            f"import_ failed at `git {arguments[0]}` in {folder}: {done.stderr.strip()}\n"
            "If this machine has no network, load the config once on one that has, as `merope check` does."
        )
    return done.stdout
