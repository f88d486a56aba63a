"""RETURNN's `import_`: a module from a git repository, at a pinned commit."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from returnn_runtime.errors import ConfigError
from returnn_runtime.pinned_imports.checkouts import InvalidVersion, checkout
from returnn_runtime.pinned_imports.links import link_module

__all__ = ["InvalidVersion", "import_"]


def import_(repo: str, path: str, version: str | None = None) -> ModuleType:
    """As in `import_("github.com/owner/project", "models/base", "20210929-2243f105ba0b")`.

    `version` is a commit's date and hash. Without it, the clone's working copy is imported.
    """
    for name, text in (("repo", repo), ("path", path)):
        if not text or text.startswith(("/", "-")) or ".." in text.split("/"):
            raise ConfigError(f"import_ got {text!r} as its {name}, which must be relative, and without `..`.")
    store = Path(os.environ.get("RETURNN_PKG_PATH") or "~/returnn/pkg").expanduser().absolute()
    links = store / ".imports"
    name = link_module(links, repo, checkout(store, repo, version), path)
    if str(links) not in sys.path:  # where data workers find it too
        sys.path.append(str(links))
    importlib.invalidate_caches()
    return importlib.import_module(name)
