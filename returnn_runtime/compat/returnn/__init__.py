"""The bundled runtime under RETURNN's module names. These modules only re-export `returnn_runtime`."""

__version__ = "1.20261022.211313"
"""That of the RETURNN which this runtime is tested against. Models compare it before they use a newer operation."""
