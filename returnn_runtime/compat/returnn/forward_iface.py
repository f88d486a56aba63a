"""RETURNN's `returnn.forward_iface`."""

from returnn_runtime.forward_callback import ForwardCallbackIface

__all__ = ["ForwardCallbackIface"]
