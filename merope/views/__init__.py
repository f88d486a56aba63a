"""What `merope run` shows."""
