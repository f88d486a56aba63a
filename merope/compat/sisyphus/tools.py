import contextlib
import os
import shutil
from typing import Any

from merope.delayed import try_get
from merope.environment import EnvironmentModifier
from merope.paths import find_paths
from merope.requirements import gigabytes, hours
from merope.shell import sh
from merope.workspace import current

__all__ = [
    "EnvironmentModifier",
    "execute_in_dir",
    "extract_paths",
    "hardlink_or_copy",
    "sh",
    "sis_hash",
    "str_to_GB",
    "str_to_hours",
    "try_get",
]

execute_in_dir = contextlib.chdir
extract_paths = find_paths
str_to_GB = gigabytes
str_to_hours = hours


def sis_hash(obj: Any) -> str:
    return current().settings.SIS_HASH(obj)


def hardlink_or_copy(src: str, dst: str) -> None:
    """Copy a folder, with hard links where the file system allows them."""

    def link_or_copy(source: str, destination: str) -> None:
        try:
            os.link(source, destination)
        except FileExistsError:
            pass
        except OSError:
            shutil.copy2(source, destination)

    shutil.copytree(src, dst, copy_function=link_or_copy, dirs_exist_ok=True)
