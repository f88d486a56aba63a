"""A torch runtime that runs RETURNN's configs and reads and writes its files."""
