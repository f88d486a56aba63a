"""Python objects to config source, under the names and hashes of ``i6_core.serialization``."""

from serialization.base import Collection, ExplicitHash, SerializerObject
from serialization.code import (
    Call,
    CodeFromFile,
    CodeFromFunction,
    CodeWrapper,
    NonhashedCode,
    NonhashedCodeFromFile,
    PythonCacheManagerFunctionNonhashedCode,
    PythonEnlargeStackWorkaroundNonhashedCode,
    PythonModelineNonhashedCode,
)
from serialization.errors import SerializationError
from serialization.references import CallImport, ExternalImport, Import, PartialImport

__all__ = [
    "Call",
    "CallImport",
    "CodeFromFile",
    "CodeFromFunction",
    "CodeWrapper",
    "Collection",
    "ExplicitHash",
    "ExternalImport",
    "Import",
    "NonhashedCode",
    "NonhashedCodeFromFile",
    "PartialImport",
    "PythonCacheManagerFunctionNonhashedCode",
    "PythonEnlargeStackWorkaroundNonhashedCode",
    "PythonModelineNonhashedCode",
    "SerializationError",
    "SerializerObject",
]
