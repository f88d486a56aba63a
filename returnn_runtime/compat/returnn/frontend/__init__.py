"""RETURNN's `returnn.frontend`."""

from returnn_runtime.frontend import (
    Loss,
    RunCtx,
    convert_to_tensor,
    get_run_ctx,
    init_forward_step_run_ctx,
    init_train_step_run_ctx,
    select_backend_torch,
)
from returnn_runtime.tensor import Dim, Tensor

__all__ = [
    "Dim",
    "Loss",
    "RunCtx",
    "Tensor",
    "convert_to_tensor",
    "get_run_ctx",
    "init_forward_step_run_ctx",
    "init_train_step_run_ctx",
    "select_backend_torch",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"rf.{name} is not part of Merope's runtime. docs/runtime.md lists what is.")
