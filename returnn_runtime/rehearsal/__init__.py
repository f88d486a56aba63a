"""Tries a config for one step, perhaps before its inputs exist: the runtime's half of `merope check`.

`judge` has a config performed, by `bundled` or by `original`, until it passes or it is clear who is to blame.
All but `bundled` also run in the Python of a RETURNN checkout, so they need only NumPy, torch and Python 3.10.
"""
