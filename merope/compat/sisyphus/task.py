from merope.task import Task

__all__ = ["Task"]
