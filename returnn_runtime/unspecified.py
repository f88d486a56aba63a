"""The default of an argument for which None means something."""

from returnn_runtime.upstream import known_as


@known_as("returnn.util.basic")
class NotSpecified:
    """The class itself is the marker."""
