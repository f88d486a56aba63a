"""Pinning a git repository."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from jobs.lib.files import emptied, located, output_name
from jobs.lib.mini_job import MiniJob

__all__ = ["CloneGitRepositoryJob"]


class GitError(RuntimeError):
    """Has what git said."""


class CloneGitRepositoryJob(MiniJob):
    """``out_repository`` is at ``commit``, or else at the head of ``branch`` when the job ran."""

    __sis_hash_exclude__: ClassVar = {"clone_submodules": False, "files_to_checkout": None, "patches": None}

    def __init__(
        self,
        url: str,
        branch: str | None = None,
        commit: str | None = None,
        checkout_folder_name: str = "repository",
        clone_submodules: bool = False,
        files_to_checkout: Sequence[str] | None = None,
        patches: Sequence[str] | None = None,
    ) -> None:
        if commit is not None and commit.startswith("-"):
            raise ValueError(f"commit must name a commit, not the option {commit!r}.")
        self.url = url
        self.branch = branch
        self.commit = commit
        self.clone_submodules = clone_submodules
        self.files_to_checkout = files_to_checkout
        self.patches = patches
        self.out_repository = self.output_path(output_name(checkout_folder_name, "checkout_folder_name"), True)

    def run(self) -> None:
        folder, revision = emptied(self.out_repository), self.commit or "HEAD"
        flags = [] if self.files_to_checkout is None else ["--no-checkout"]
        flags += [] if self.branch is None else [f"--branch={self.branch}"]
        self._git("clone", *flags, "--", local if os.path.exists(local := located(self.url)) else self.url, ".")
        self._obtain(revision)
        if self.files_to_checkout is not None:
            self._git("checkout", revision, "--", *self.files_to_checkout)
            files = [os.path.join(folder, name) for name in self.files_to_checkout]
            if targets := [os.path.realpath(file) for file in files if os.path.islink(file)]:
                self._git("checkout", revision, "--", *targets)
        elif self.commit is not None:
            self._git("checkout", "--quiet", revision, "--")
        for patch in self.patches or ():
            self._git("apply", "-", given=patch)
        if self.clone_submodules:
            self._git("submodule", "update", "--init", "--recursive")

    def _obtain(self, revision: str) -> None:
        """A clone lacks the commits that no branch has, such as those of pull requests."""
        for refspec in (revision, "+refs/pull/*/head:refs/remotes/origin/pr/*"):
            with suppress(GitError):
                self._git("cat-file", "-e", f"{revision}^{{commit}}")
                return
            with suppress(GitError):
                self._git("fetch", "origin", refspec)

    def _git(self, *arguments: str, given: str = "") -> None:
        command = ["git", *arguments]
        print("Running", shlex.join(command), flush=True)
        done = subprocess.run(
            command,
            cwd=self.out_repository.get_path(),
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            input=given.encode(),
            capture_output=True,
        )
        if done.returncode:
            raise GitError(f"{shlex.join(command)} failed: {done.stderr.decode(errors='replace').strip()}")
