"""Has results computed in the middle of a script or of an async config. Its imports are late: workers load `tk` too."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Awaitable
from typing import Any

from merope.errors import SetupError
from merope.import_names import known_as
from merope.paths import find_paths
from merope.targets import Callback, demand
from merope.workspace import current


@known_as("sisyphus.toolkit")
class BlockedWorkflow(Exception):
    """`tk.run` could not compute all that it was given."""


def run(obj: Any, quiet: bool = False) -> None:
    """Compute the paths in `obj` on this machine, whatever the settings' engine is, and return once they are there."""
    from merope.engines.local import ModestEngine, whole_machine
    from merope.manager.loop import Manager, Options
    from merope.manager.observer import Observer
    from merope.views import summary
    from merope.views.lines import LineView

    options = Options(
        only=demand("tk.run", obj),
        engine=whole_machine(ModestEngine),
        # A script finds its recipes in ways that no settings file knows of.
        environment={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    outcome = Manager(current(), Observer() if quiet else LineView(), options).run()
    if outcome.problems:
        raise BlockedWorkflow(summary.failure(outcome))


async def async_run(obj: Any) -> None:
    """In an async config: have the manager compute the paths in `obj`, and go on once they are there."""
    import asyncio

    workspace, paths = current(), find_paths(obj)
    if all(path.available() for path in paths):
        workspace.targets.append(demand("async_run", paths))  # their jobs still belong to the graph
        return
    configs = workspace.async_configs
    if configs is None or configs.loop is not asyncio.get_running_loop():
        raise SetupError("tk.async_run waits for a manager, so it works only in an async config. Call tk.run here.")
    arrival = configs.new_wait()
    workspace.targets.append(Callback("async_run", lambda paths: configs.end_wait(arrival), (paths,), {}))
    await arrival


async def async_gather(*aws: Awaitable[Any]) -> list[Any]:
    import asyncio

    return await asyncio.gather(*aws)


def async_context() -> contextlib.AbstractContextManager[None]:
    """Does nothing: each async config keeps its own blocks across an `await` anyway."""
    return contextlib.nullcontext()


def setup_script_mode() -> None:
    """Show log messages in a script that calls `tk.run`."""
    logging.basicConfig(format="[%(asctime)s] %(levelname)s: %(message)s", level=logging.INFO)
