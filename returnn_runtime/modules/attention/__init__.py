"""Attention: the computation, its modules, and the encodings of positions."""
