from merope.engines.base import MissingEngine

__all__ = ["SonOfGridEngine"]


class SonOfGridEngine(MissingEngine):
    pass
