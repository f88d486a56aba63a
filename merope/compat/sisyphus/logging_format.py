__all__ = ["add_coloring_to_logging"]


def add_coloring_to_logging() -> None:
    """Scripts call this before they set up logging. Merope leaves log messages uncoloured."""
