"""From an epoch's sequences to the inputs of each step. Only `extern_data` needs torch."""

from returnn_runtime.batching.plan import Batch, BatchLimits, plan_batches

__all__ = ["Batch", "BatchLimits", "plan_batches"]
