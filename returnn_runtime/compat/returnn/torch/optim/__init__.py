"""RETURNN's `returnn.torch.optim`."""
