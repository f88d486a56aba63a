"""RETURNN's `returnn.frontend.run_ctx`."""

from returnn_runtime.frontend.loss import *
from returnn_runtime.frontend.run_ctx import *
from returnn_runtime.frontend.run_ctx import reset_run_ctx as reset_run_ctx
from returnn_runtime.tensor import batch_dim as batch_dim
