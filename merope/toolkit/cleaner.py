"""`tk.cleaner`: frees space in the work directory."""

from __future__ import annotations

from merope.graph import graph

__all__ = ["cleanup_jobs"]


def cleanup_jobs() -> None:
    """Archive the logs of the graph's finished jobs, and delete their `work/`."""
    for job in graph.jobs():
        if job._sis_cleanable():
            print(f"Cleaning up {job._sis_path()}")
            job._sis_cleanup()
