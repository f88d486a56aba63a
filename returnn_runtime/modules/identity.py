"""Keys that are compared by identity. A tensor's `==` compares its values."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from returnn_runtime.upstream import known_as


@known_as("returnn.util.basic")
@dataclass(frozen=True, eq=False)
class RefIdEq:
    obj: Any

    def __eq__(self, other: object) -> bool:
        return self.obj is (other.obj if isinstance(other, RefIdEq) else other)

    def __hash__(self) -> int:
        return id(self.obj)


@known_as("returnn.util.basic")
class DictRefKeys(MutableMapping[Any, Any]):
    def __init__(self, items: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None = None, /, **more: Any) -> None:
        self._entries: dict[RefIdEq, Any] = {}
        self.update(items or (), **more)

    def __getitem__(self, key: Any) -> Any:
        return self._entries[RefIdEq(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[RefIdEq(key)] = value

    def __delitem__(self, key: Any) -> None:
        del self._entries[RefIdEq(key)]

    def __iter__(self) -> Iterator[Any]:
        return (key.obj for key in self._entries)

    def __len__(self) -> int:
        return len(self._entries)
