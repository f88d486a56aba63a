"""The process that runs one task id of one job."""

from merope.worker.run import run_worker

__all__ = ["run_worker"]
