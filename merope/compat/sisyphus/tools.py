from typing import Any

from merope.delayed import try_get
from merope.environment import EnvironmentModifier
from merope.paths import find_paths
from merope.requirements import gigabytes, hours
from merope.shell import sh
from merope.workspace import current

__all__ = ["EnvironmentModifier", "extract_paths", "sh", "sis_hash", "str_to_GB", "str_to_hours", "try_get"]

extract_paths = find_paths
str_to_GB = gigabytes
str_to_hours = hours


def sis_hash(obj: Any) -> str:
    return current().settings.SIS_HASH(obj)
