"""Bliss corpora: their parts, their XML and their audio. Only the modules for audio import NumPy."""
