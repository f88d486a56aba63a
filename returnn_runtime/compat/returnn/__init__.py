"""The bundled runtime under RETURNN's module names. These modules only re-export `returnn_runtime`."""
