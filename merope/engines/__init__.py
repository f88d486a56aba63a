"""Engines start workers. What to start, and what to do when one ends, is decided elsewhere."""

from merope.engines.base import Engine, EngineSelector
from merope.engines.local import LocalEngine
from merope.engines.slurm.engine import SlurmEngine

__all__ = ["Engine", "EngineSelector", "LocalEngine", "SlurmEngine"]
