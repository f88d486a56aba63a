from merope.engines import LocalEngine

__all__ = ["LocalEngine"]
