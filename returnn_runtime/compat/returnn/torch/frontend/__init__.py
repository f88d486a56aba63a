"""RETURNN's `returnn.torch.frontend`."""
