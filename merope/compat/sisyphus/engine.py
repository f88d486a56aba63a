from merope.engines import Engine, EngineSelector

__all__ = ["EngineBase", "EngineSelector"]

EngineBase = Engine
