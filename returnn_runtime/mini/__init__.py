"""Runs configs that were written for MiniReturnn, by presenting them to the engine as RETURNN's."""
