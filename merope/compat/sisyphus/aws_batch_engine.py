from merope.engines.base import MissingEngine

__all__ = ["AWSBatchEngine"]


class AWSBatchEngine(MissingEngine):
    pass
