"""MiniReturnn's `returnn.torch.context`."""

from returnn_runtime.mini.context import (
    Loss,
    RunCtx,
    get_run_ctx,
    init_forward_step_run_ctx,
    init_load_run_ctx,
    init_train_step_run_ctx,
    reset_run_ctx,
)

__all__ = [
    "Loss",
    "RunCtx",
    "get_run_ctx",
    "init_forward_step_run_ctx",
    "init_load_run_ctx",
    "init_train_step_run_ctx",
    "reset_run_ctx",
]
