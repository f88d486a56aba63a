"""RETURNN's `returnn.util`."""
