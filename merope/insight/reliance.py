"""The job directories that a job cannot do without, also where the graph has no edge to them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from merope.insight.history import Known
from merope.insight.trees import leaves
from merope.workdir.preparation import noted_inputs


def paths_of(known: Known) -> Iterator[str]:
    """Its directory, which may be a link; its inputs; the links among its outputs; and file names that it may open."""
    yield known.directory.path
    yield from noted_inputs(known.directory)
    yield from _links_below(known.directory / "output")
    if known.job is not None:
        yield from (path.get_path() for path in known.job._sis_inputs if path.creator is None)
    if not known.directory.is_finished() and (known.job is not None or known.record):
        yield from (leaf for _, leaf in leaves(known.hashed or {}) if isinstance(leaf, str) and "/" in leaf)


def _links_below(root: str) -> Iterator[str]:
    folders = [root]
    if os.path.islink(root):
        yield root
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir():
                    folders.append(entry.path)
