"""Watching a run. Nothing here can change a result."""
