"""Programs that do what the scripts in RETURNN's `tools/` do, with their flags. Each has a `main`."""
