"""RETURNN's `returnn.util.better_exchook`, which configs call to get local variables into tracebacks.

The runtime reports errors itself, so these calls are accepted and tracebacks stay Python's.
"""

__all__ = ["install", "replace_traceback_format_tb", "setup_all"]


def install() -> None:
    """Leaves `sys.excepthook` as it is."""


replace_traceback_format_tb = setup_all = install
