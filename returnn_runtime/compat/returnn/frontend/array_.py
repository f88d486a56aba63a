"""RETURNN's `returnn.frontend.array_`."""

from returnn_runtime.frontend.convert import *
from returnn_runtime.frontend.indexing import *
from returnn_runtime.frontend.joining import *
from returnn_runtime.frontend.packing import *
from returnn_runtime.frontend.scattering import *
from returnn_runtime.frontend.shapes import *
from returnn_runtime.frontend.slicing import *
from returnn_runtime.frontend.sorting import *
