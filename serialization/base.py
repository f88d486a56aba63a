"""The base of all objects that stand for code in a prolog or epilog."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from serialization.errors import KeyPath
from serialization.portable.forms import Searchable, hash_of
from serialization.script import Script
from sisyphus.delayed_ops import DelayedBase
from sisyphus.hash import sis_hash_helper

__all__ = ["Collection", "ExplicitHash", "SerializerObject"]


class SerializerObject(DelayedBase):
    """A delayed piece of source code. Subclasses supply ``get`` and ``_sis_hash``.

    The ones in this package supply ``emit`` instead, which lets them share imports and objects with the rest of a file.
    """

    use_for_hash = True

    def __init__(self) -> None:
        super().__init__(None)

    def get(self) -> str:
        script = Script()
        self.emit(script, KeyPath(type(self).__name__))
        return script.fragment()

    def emit(self, script: Script, where: KeyPath) -> None:
        raise NotImplementedError(f"{type(self).__qualname__} must define get()")

    @property
    def emits_itself(self) -> bool:
        return type(self).get is SerializerObject.get

    @property
    def is_constant(self) -> bool:
        """Whether ``get`` may be called while the graph is built, so that its text can be checked early."""
        return False

    def __repr__(self) -> str:
        # The inherited one calls get(), which may need files that do not exist yet.
        return f"<{type(self).__name__}>"


class Collection(SerializerObject):
    """Several serializer objects, in order, each on lines of its own. Only those with ``use_for_hash`` are hashed."""

    def __init__(self, serializer_objects: Iterable[SerializerObject]) -> None:
        super().__init__()
        # Recipes append to the list after handing it over.
        self.serializer_objects = serializer_objects if type(serializer_objects) is list else list(serializer_objects)

    def emit(self, script: Script, where: KeyPath) -> None:
        script.add_part(self.serializer_objects, where.attribute("serializer_objects"))

    def _sis_hash(self) -> bytes:
        hashed = [member for member in self.serializer_objects if getattr(member, "use_for_hash", True)]
        return sis_hash_helper({"delayed_objects": hashed})


class ExplicitHash(SerializerObject, Searchable):
    """Writes nothing, and adds ``hash`` to the hash."""

    def __init__(self, hash: Any) -> None:
        super().__init__()
        self.hash = hash

    def emit(self, script: Script, where: KeyPath) -> None:
        pass

    def _sis_hash(self) -> bytes:
        return hash_of(self.hash, KeyPath("ExplicitHash").attribute("hash"))
