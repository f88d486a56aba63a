"""A named dimension: static, or dynamic with one size per sequence."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

from returnn_runtime.upstream import known_as

if TYPE_CHECKING:
    from returnn_runtime.tensor.tensor import Tensor

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@known_as("returnn.tensor.dim")
@dataclass(frozen=True)
class DimKind:
    """What a dimension counts. The three kinds are in `Dim.Types`."""

    name: str

    def __reduce__(self) -> str:
        return f"Dim.Types.{self.name.title()}"

    def __repr__(self) -> str:
        return self.__reduce__()


@known_as("returnn.tensor.dim")
class Dim:
    """An axis with an identity: two dimensions of one size are still different, and a copy is the dimension itself."""

    vocab: Any = None
    """The `Vocabulary` whose labels this dimension counts."""

    class Types:
        Unspecified = None
        Batch = DimKind("batch")
        Spatial = Time = DimKind("spatial")
        Feature = DimKind("feature")

    def __init__(
        self,
        dimension: SupportsIndex | Tensor | None,
        *,
        name: str | None = None,
        description: str | None = None,
        kind: DimKind | None = None,
        dyn_size_ext: Tensor | None = None,
        vocab: Any = None,
    ) -> None:
        """`dimension` is a size, a tensor of sizes, or None for sizes that each batch fills in."""
        self.dimension: int | None = None
        if isinstance(dimension, SupportsIndex):
            self.dimension = operator.index(dimension)
        elif dimension is not None:
            if not hasattr(dimension, "raw_tensor") or "int" not in dimension.dtype:
                raise TypeError(f"The size of a Dim is an int, a Tensor of integers or None, not {dimension!r}.")
            dyn_size_ext = dimension
        self.name = name or description or (None if dyn_size_ext is None else dyn_size_ext.name)
        self.kind = kind
        if vocab is not None:
            self.vocab = vocab
        self._sizes = None if dyn_size_ext is None else dyn_size_ext.copy()
        self._formula: tuple[Dim | int, str, Dim | int] | None = None

    @property
    def size(self) -> int | None:
        return self.dimension

    @property
    def description(self) -> str | None:
        return self.name

    @property
    def dyn_size_ext(self) -> Tensor | None:
        """The sizes of a dynamic dimension, usually one per sequence."""
        return self._derive_sizes() if self._formula and self.is_dynamic() else self._sizes

    @dyn_size_ext.setter
    def dyn_size_ext(self, sizes: Tensor | None) -> None:
        self._sizes = sizes

    @property
    def dyn_size(self) -> Any:
        """The raw tensor of `dyn_size_ext`, or None."""
        sizes = self.dyn_size_ext
        return None if sizes is None else sizes.raw_tensor

    def is_batch_dim(self) -> bool:
        return self.kind == Dim.Types.Batch

    def is_spatial_dim(self) -> bool:
        return self.kind == Dim.Types.Spatial

    def is_feature_dim(self) -> bool:
        return self.kind == Dim.Types.Feature

    def is_static(self) -> bool:
        return self.dimension is not None

    def is_dynamic(self) -> bool:
        return self.dimension is None

    def need_masking(self) -> bool:
        """Whether the sizes vary, so that a tensor with this dimension holds padding."""
        sizes = self.dyn_size_ext
        return sizes is not None and bool(sizes.dims)

    def get_size_tensor(self) -> Tensor:
        sizes = self.dyn_size_ext
        if sizes is None or sizes.raw_tensor is None:
            raise ValueError(f"{self} has no sizes. Make it from a Tensor of lengths, or set its dyn_size_ext.")
        return sizes

    def get_dim_value(self) -> int:
        """The size, or the largest of the sizes."""
        return int(self.get_size_tensor().raw_tensor.max()) if self.dimension is None else self.dimension

    def reset_eager(self) -> None:
        """Forget the sizes of the last batch."""
        if self._sizes is not None:
            self._sizes = self._sizes.copy_template()

    def __add__(self, other: Dim | int) -> Dim:
        return self if other == 0 else _derive(self, "+", other)

    def __radd__(self, other: int) -> Dim:
        return self if other == 0 else _derive(other, "+", self)

    def __sub__(self, other: Dim | int) -> Dim:
        return self if other == 0 else _derive(self, "-", other)

    def __mul__(self, other: Dim | int) -> Dim:
        return self if other == 1 else _derive(self, "*", other)

    def __rmul__(self, other: int) -> Dim:
        return self if other == 1 else _derive(other, "*", self)

    def _derive_sizes(self) -> Tensor | None:
        assert self._formula
        left, symbol, right = self._formula
        known = [side.dyn_size_ext for side in (left, right) if isinstance(side, Dim) and side.is_dynamic()]
        if not (templates := [sizes for sizes in known if sizes is not None]):
            return None
        sizes = max(templates, key=lambda template: len(template.dims)).copy_template(name=self.name)
        a, b = _size_of(left), _size_of(right)
        if a is not None and b is not None:
            sizes.raw_tensor = _OPERATORS[symbol](a, b).clip(0)  # of a sequence that is too short, nothing is left
        return sizes

    def _identity(self) -> Hashable:
        return "batch" if self.is_batch_dim() else self._formula or id(self)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Dim) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return "batch_dim" if self is batch_dim else f"Dim({self.dimension}, name={self.name!r})"

    def __copy__(self) -> Dim:
        return self

    def __deepcopy__(self, memo: object) -> Dim:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return "batch_dim" if self is batch_dim else super().__reduce_ex__(protocol)

    def __sis_state__(self) -> dict[str, Any]:
        """What enters a job's hash. The name does not."""
        return {"dim": self.dimension} | ({"kind": self.kind.name} if self.kind else {})


def _size_of(operand: Dim | int) -> Any:
    if isinstance(operand, int):
        return operand
    return operand.dyn_size if operand.dimension is None else operand.dimension


def _derive(left: Dim | int, symbol: str, right: Dim | int) -> Dim:
    if not isinstance(left, Dim | int) or not isinstance(right, Dim | int):
        raise TypeError(f"Cannot compute {left!r} {symbol} {right!r}: a Dim combines with a Dim or an int.")
    dims = [side for side in (left, right) if isinstance(side, Dim)]
    static = all(dim.is_static() for dim in dims)
    is_feature = any(dim.is_feature_dim() for dim in dims) and not any(dim.is_batch_dim() for dim in dims)
    derived = Dim(
        _OPERATORS[symbol](_size_of(left), _size_of(right)) if static else None,
        name=symbol.join(str(side.name if isinstance(side, Dim) else side) for side in (left, right)),
        kind=Dim.Types.Feature if is_feature else Dim.Types.Spatial,
    )
    derived._formula = (left, symbol, right)
    return derived


batch_dim = Dim(None, name="global batch", kind=Dim.Types.Batch)
