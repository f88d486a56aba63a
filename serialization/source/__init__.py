"""Reads, compares and edits Python source. Nothing here knows of configs."""
