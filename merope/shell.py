"""Shell commands for tasks."""

from __future__ import annotations

import logging
import subprocess
import sys
from collections.abc import Collection, Mapping
from typing import Any

log = logging.getLogger(__name__)


def sh(
    command: str,
    capture_output: bool = False,
    pipefail: bool = True,
    executable: str | None = None,
    except_return_codes: Collection[int] = (0,),
    sis_quiet: bool = False,
    sis_replace: Mapping[str, Any] | None = None,
    include_stderr: bool = False,
    **kwargs: Any,
) -> str | None:
    """Fill the `{fields}` of `command`, unquoted, and run it in bash, which stops at the first failure."""
    script = command.format_map({**(sis_replace or {}), **kwargs})
    if not sis_quiet:
        log.info("$ %s", script)
    sys.stdout.flush()
    strict = ["-eu", "-o", "pipefail"] if pipefail and executable is None else []
    done = subprocess.run(
        [executable or "/bin/bash", *strict, "-c", script],
        stdout=subprocess.PIPE if capture_output else None,
        stderr=subprocess.STDOUT if capture_output and include_stderr else None,
    )
    if done.returncode != 0 and done.returncode not in except_return_codes:
        raise subprocess.CalledProcessError(done.returncode, script, done.stdout)
    return done.stdout.decode() if capture_output else None
