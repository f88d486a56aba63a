"""RETURNN's `returnn.torch`."""
