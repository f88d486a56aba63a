"""Where and in which type new tensors are made, unless a call says otherwise."""

from dataclasses import dataclass


@dataclass(slots=True)
class Defaults:
    device: str | None = None
    float_dtype: str = "float32"
    int_dtype: str = "int32"


defaults = Defaults()
"""Those of this process, like torch's own. Users' code sets them through `rf.set_default_device` and its like."""
