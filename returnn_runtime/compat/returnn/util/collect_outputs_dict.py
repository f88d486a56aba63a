"""RETURNN's `returnn.util.collect_outputs_dict`."""

from returnn_runtime.modules.collecting import CollectOutputsDict, is_key_allowed_in_collect_outputs_dict

__all__ = ["CollectOutputsDict", "is_key_allowed_in_collect_outputs_dict"]
