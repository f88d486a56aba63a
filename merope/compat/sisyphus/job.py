from merope.job import Job

__all__ = ["Job"]
