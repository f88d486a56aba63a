"""The work directory: where things are in it, and each change that is made to it."""
