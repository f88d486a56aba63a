"""RETURNN's `returnn.torch.frontend.bridge`."""

from returnn_runtime.modules.bridge import (
    PTModuleAsRFModule,
    RFModuleAsPTModule,
    pt_module_to_rf_module,
    rf_module_to_pt_module,
    wrapped_pt_module_to_rf_module,
)

__all__ = [
    "PTModuleAsRFModule",
    "RFModuleAsPTModule",
    "pt_module_to_rf_module",
    "rf_module_to_pt_module",
    "wrapped_pt_module_to_rf_module",
]
