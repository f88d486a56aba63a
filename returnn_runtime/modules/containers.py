"""Lists of modules and of parameters. Their entries are attributes named "0", "1", ..., as in checkpoints."""

from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping
from types import GenericAlias
from typing import Any, ClassVar, Self

from returnn_runtime.modules.base import Functional, Module
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Tensor
from returnn_runtime.upstream import known_as


class _List(Module):
    """Takes the entries one by one, or as one iterable, or as a dict that names them."""

    _kind: ClassVar[type]
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, *entries: Any) -> None:
        only = entries[0] if len(entries) == 1 else None
        if isinstance(only, Mapping | _List):
            self._fill(only.items())
        else:
            self._fill(("0", entry) for entry in (only if isinstance(only, Iterable) else entries))

    def items(self) -> ItemsView[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, self._kind)}.items()

    def append(self, entry: Any) -> Self:
        setattr(self, str(len(self)), self._accepted(entry))
        return self

    def extend(self, entries: Iterable[Any]) -> Self:
        for entry in entries:
            self.append(entry)
        return self

    def __len__(self) -> int:
        return len(self.items())

    def __iter__(self) -> Iterator[Any]:
        return (entry for _, entry in self.items())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, str):
            return getattr(self, index)
        return type(self)(dict(list(self.items())[index])) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int | str | slice, value: Any) -> None:
        items = list(self.items())
        if isinstance(index, slice):
            items[index] = [("0", entry) for entry in value]
            self._replace(items)
        else:
            setattr(self, index if isinstance(index, str) else items[index][0], self._accepted(value))

    def __delitem__(self, index: int | slice) -> None:
        items = list(self.items())
        del items[index]
        self._replace(items)

    def _replace(self, items: Iterable[tuple[str, Any]]) -> None:
        for name, _ in self.items():
            delattr(self, name)
        self._fill(items)

    def _fill(self, items: Iterable[tuple[str, Any]]) -> None:
        """Entries whose names are numbers get that of their place."""
        for place, (name, entry) in enumerate(items):
            setattr(self, str(place) if str(name).isdigit() else name, self._accepted(entry))

    def _accepted(self, entry: Any) -> Any:
        if not isinstance(entry, self._kind):
            raise TypeError(f"A {type(self).__name__} cannot hold {entry!r}.")
        return entry


@known_as("returnn.frontend.container")
class ModuleList(_List):
    _kind = Module

    def _accepted(self, entry: Any) -> Module:
        return entry if isinstance(entry, Module) else Functional(entry)


@known_as("returnn.frontend.container")
class ParameterList(_List):
    _kind = Parameter


@known_as("returnn.frontend.container")
class Sequential(ModuleList):
    def __call__(self, inp: Any, *, collected_outputs: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        """Every module gets `kwargs`. `collected_outputs` gets each one's output."""
        for name, module in self.items():
            inp = module(inp, **kwargs)
            if collected_outputs is not None:
                collected_outputs[name] = inp
        return inp


@known_as("returnn.frontend.container")
def sequential(source: Tensor, *modules: Callable[..., Any]) -> Any:
    return Sequential(*modules)(source)
