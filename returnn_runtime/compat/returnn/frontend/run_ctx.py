"""RETURNN's `returnn.frontend.run_ctx`."""

from returnn_runtime.frontend import Loss, RunCtx, get_run_ctx, init_forward_step_run_ctx, init_train_step_run_ctx

__all__ = ["Loss", "RunCtx", "get_run_ctx", "init_forward_step_run_ctx", "init_train_step_run_ctx"]
