"""RETURNN's `returnn.frontend.build_from_dict`."""

from returnn_runtime.frontend.building import *
from returnn_runtime.frontend.building import name_of, named_by

_get_cls, _get_cls_name = named_by, name_of
