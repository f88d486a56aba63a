"""RETURNN's `returnn.datasets.util`."""
