from merope.engines.base import MissingEngine

__all__ = ["LoadSharingFacilityEngine"]


class LoadSharingFacilityEngine(MissingEngine):
    pass
