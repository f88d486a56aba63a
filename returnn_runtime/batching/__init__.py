"""From an epoch's sequences to the inputs of each step. Only `extern_data` and `ranks` need torch."""

from returnn_runtime.batching.batch import Batch, Padded
from returnn_runtime.batching.limits import BatchLimits
from returnn_runtime.batching.loader import Loader
from returnn_runtime.batching.plan import Plan, plan_batches
from returnn_runtime.batching.streamed import stream_batches
from returnn_runtime.workers import WorkerError, Workers

__all__ = [
    "Batch",
    "BatchLimits",
    "Loader",
    "Padded",
    "Plan",
    "WorkerError",
    "Workers",
    "plan_batches",
    "stream_batches",
]
