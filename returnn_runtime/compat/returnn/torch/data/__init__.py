"""RETURNN's `returnn.torch.data`."""
