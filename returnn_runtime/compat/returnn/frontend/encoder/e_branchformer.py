"""RETURNN's `returnn.frontend.encoder.e_branchformer`."""

from returnn_runtime.modules.blocks.e_branchformer import EBranchformerLayer, FeedForwardConvGated, Merge

__all__ = ["EBranchformerLayer", "FeedForwardConvGated", "Merge"]
