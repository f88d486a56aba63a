"""A dict of settings to source in one call, under the names of ``i6_core.serialization.serialization_v2``."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from typing import Any

from serialization.converter import Mode
from serialization.errors import KeyPath, SerializationError
from serialization.handlers.objects import is_writing
from serialization.script import Script, self_contained, settings_of

__all__ = ["SerializationError", "get_base_sys_path_list", "in_serialize_config", "serialize_config"]


def serialize_config(
    config: dict[str, Any],
    post_config: dict[str, Any] | None = None,
    *,
    inlining: bool = True,
    known_modules: Collection[str] = (),
    extra_sys_paths: Sequence[str] = (),
) -> str:
    """The statements that define the settings of both dicts, in their order.

    Without ``inlining`` each list, dict and object gets a variable. No folder is added to ``sys.path`` for the
    packages in ``known_modules``, and ``extra_sys_paths`` are put first on it.
    """

    def build(mode: Mode) -> Script:
        script = Script(mode=mode)
        for folder in reversed(extra_sys_paths):
            script.search_first(folder, KeyPath("extra_sys_paths"))
        script.add_settings(settings_of(config, post_config or {}))
        return script

    return self_contained(build, Mode()).text(inlining=inlining, known_modules=known_modules)


def in_serialize_config() -> bool:
    """For a ``__reduce__`` method: whether its object is being written into a config, rather than pickled."""
    return is_writing.get()


def get_base_sys_path_list() -> list[str]:
    """The ``sys.path`` of this interpreter when it is started bare."""
    return list(_bare_path())


@functools.cache
def _bare_path() -> tuple[str, ...]:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-c", "import json, sys; json.dump(sys.path, sys.stdout)"]
    return tuple(json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout))
