"""RETURNN's `returnn.frontend`."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec

# These modules are named like a function. Importing one later would put it in that function's place.
_SHADOWED = "assert_ build_from_dict cond control_flow_ctx conv dropout gradient label_smoothing matmul reduce"
for _name in _SHADOWED.split():
    _import_module(f"{__name__}.{_name}")

from returnn.frontend.types import *
from returnn_runtime.frontend import *
from returnn_runtime.modules import *
from returnn_runtime.upstream import not_included as _not_included


def __getattr__(name: str) -> object:
    """RETURNN's submodules are attributes too, as in `rf.audio.specaugment`."""
    if name.isidentifier() and _find_spec(f"{__name__}.{name}"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(_not_included(f"rf.{name}"))
