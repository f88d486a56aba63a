"""Processes that read data. A result never depends on how many there are, as the work is cut into lanes beforehand.

A *replica* is an object, such as an open dataset, that lives in one process. A *lane* is an iterator that a replica
runs ahead of its reader, with global random generators of its own. Any number of them share a process.
"""

from returnn_runtime.workers.lanes import Dealer, Replica, take_turns
from returnn_runtime.workers.pool import Workers
from returnn_runtime.workers.process import WorkerError
from returnn_runtime.workers.random_state import OwnRandomState

__all__ = ["Dealer", "OwnRandomState", "Replica", "WorkerError", "Workers", "take_turns"]
