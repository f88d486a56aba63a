"""RETURNN's file formats. Each module imports only what its own format needs."""
