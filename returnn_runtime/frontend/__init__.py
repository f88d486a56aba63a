"""What a step function calls as `rf`: the run context, and operations on tensors with named dimensions."""

from returnn_runtime.frontend.convert import convert_to_tensor, select_backend_torch
from returnn_runtime.frontend.loss import Loss
from returnn_runtime.frontend.run_ctx import RunCtx, get_run_ctx, init_forward_step_run_ctx, init_train_step_run_ctx

__all__ = [
    "Loss",
    "RunCtx",
    "convert_to_tensor",
    "get_run_ctx",
    "init_forward_step_run_ctx",
    "init_train_step_run_ctx",
    "select_backend_torch",
]
