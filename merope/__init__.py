"""Merope's workflow manager."""
