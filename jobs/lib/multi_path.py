"""One name for the files of an array task."""

from __future__ import annotations

import os
from typing import Any

from sisyphus import Job, gs


class MultiPath:
    """``path_template`` has ``$(TASK)`` in it. ``hidden_paths`` are the files, usually by number from 1."""

    def __init__(
        self,
        path_template: str,
        hidden_paths: Any,
        cached: bool = False,
        path_root: str | None = None,
        hash_overwrite: str | None = None,
    ) -> None:
        self.path_template, self.hidden_paths = path_template, hidden_paths
        self.cached, self.path_root, self.hash_overwrite = cached, path_root, hash_overwrite

    def __str__(self) -> str:
        template = os.path.join(self.path_root or "", self.path_template)
        return str(gs.file_caching(template)) if self.cached else template

    def __sis_state__(self) -> dict[str, Any]:
        name = self.path_template if self.hash_overwrite is None else self.hash_overwrite
        return {"path_template": name, "hidden_paths": self.hidden_paths, "cached": self.cached}


class MultiOutputPath(MultiPath):
    """Its template starts in the output folder of ``creator``."""

    def __init__(self, creator: Job, path_template: str, hidden_paths: Any, cached: bool = False) -> None:
        super().__init__(os.path.join(creator._sis_path("output"), path_template), hidden_paths, cached, gs.BASE_DIR)
