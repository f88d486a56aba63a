"""RETURNN's `returnn.frontend.assert_`."""

from returnn_runtime.frontend import assert_

__all__ = ["assert_"]
