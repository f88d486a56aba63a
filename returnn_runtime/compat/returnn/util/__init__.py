"""RETURNN's `returnn.util`."""

from typing import TYPE_CHECKING

from returnn_runtime.config.behavior import BehaviorVersion

if TYPE_CHECKING:
    from returnn_runtime.datasets.numbers_dict import NumbersDict

__all__ = ["BehaviorVersion", "NumbersDict"]


def __getattr__(name: str) -> object:
    """The datasets need NumPy, which a recipe that only imports `returnn.util.file_cache` should not wait for."""
    if name != "NumbersDict":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from returnn_runtime.datasets.numbers_dict import NumbersDict

    return NumbersDict
