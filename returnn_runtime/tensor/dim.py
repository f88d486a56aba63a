"""A named dimension: static, or dynamic with one size per sequence."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, SupportsIndex

from returnn_runtime.tensor import formulas, sizes
from returnn_runtime.tensor.formulas import Formula, Term
from returnn_runtime.upstream import known_as

if TYPE_CHECKING:
    from returnn_runtime.tensor.tensor import Tensor

_LONGEST_NAME = 80
_DEEPEST_FORMULA = 40
"""Sizes follow their operands by recursion, so a dimension that a loop keeps extending is cut loose at times."""


@known_as("returnn.tensor.dim")
@dataclass(frozen=True, eq=False)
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

    class Types:
        Unspecified = None
        Batch = DimKind("batch")
        Spatial = Time = DimKind("spatial")
        Feature = DimKind("feature")

    match_priority = 0
    special = False
    _vocab: Any = None
    _depth = 0
    _followers: Sequence[weakref.ref[Dim]] = ()
    _results: weakref.WeakValueDictionary[Hashable, Dim] | None = None
    _sources: tuple[Any, Any] | None = None
    """The raw sizes of the operands that `_sizes` was derived from."""

    def __init__(
        self,
        dimension: SupportsIndex | Tensor | None,
        *,
        name: str | None = None,
        description: str | None = None,
        kind: DimKind | None = None,
        dyn_size_ext: Tensor | None = None,
        vocab: Any = None,
        match_priority: int = 0,
        special: bool = False,
        auto_generated: bool = False,
        bounded_by: Dim | None = None,
    ) -> None:
        """`dimension` is a size, a tensor of sizes, or None for sizes that each batch fills in."""
        self.dimension: int | None = None
        if hasattr(dimension, "__index__"):
            self.dimension = operator.index(dimension)  # type: ignore[arg-type]
        elif dimension is not None:
            if not hasattr(dimension, "raw_tensor") or "int" not in dimension.dtype:
                raise TypeError(f"The size of a Dim is an int, a Tensor of integers or None, not {dimension!r}.")
            dyn_size_ext = dimension
        self.name = name or description or (None if dyn_size_ext is None else dyn_size_ext.name)
        self.kind = kind
        self._sizes = None if dyn_size_ext is None or self.dimension is not None else dyn_size_ext.copy()
        self._formula: Formula | None = None
        self._leader: Dim | None = None
        self._key: Hashable = "batch" if kind is Dim.Types.Batch else id(self)
        self._memo: sizes.Memo | None = None
        if match_priority or special:
            self.match_priority, self.special = match_priority, special
        if vocab is not None:
            if isinstance(vocab, dict):
                vocab = import_module("returnn_runtime.vocabulary").Vocabulary.create_vocab(**vocab)
            self._vocab = vocab
            if dimension is None:
                self.dimension = vocab.num_labels

    @property
    def size(self) -> int | None:
        return self.dimension

    @property
    def description(self) -> str | None:
        return self.name

    @property
    def vocab(self) -> Any:
        """The `Vocabulary` whose labels this dimension counts."""
        return self.get_same_base()._vocab

    @vocab.setter
    def vocab(self, vocab: Any) -> None:
        self.get_same_base()._vocab = vocab

    def is_batch_dim(self) -> bool:
        return self.kind is Dim.Types.Batch

    def is_spatial_dim(self) -> bool:
        return self.kind is Dim.Types.Spatial

    def is_feature_dim(self) -> bool:
        return self.kind is Dim.Types.Feature

    def is_static(self) -> bool:
        return self.dimension is not None

    def is_dynamic(self) -> bool:
        return self.dimension is None

    def is_dim_known(self) -> bool:
        return self.dimension is not None or self.is_batch_dim() or self.dyn_size_ext is not None

    def need_masking(self) -> bool:
        """Whether the sizes vary, so that a tensor with this dimension holds padding."""
        if self.dimension is not None:
            return False
        known = self.dyn_size_ext
        return self.kind is not Dim.Types.Batch if known is None else bool(known.dims)

    is_dynamic_seq_length = need_masking

    # Sizes

    @property
    def dyn_size_ext(self) -> Tensor | None:
        """The sizes of a dynamic dimension, usually one per sequence."""
        own = sizes.derived(self, self._formula) if self._formula and self.dimension is None else self._sizes
        if self._leader is not None and (own is None or own.raw is None):
            return self._leader.dyn_size_ext
        return own

    @dyn_size_ext.setter
    def dyn_size_ext(self, given: Tensor | None) -> None:
        if self._formula and self.dimension is None:
            sizes.derived(self, self._formula)  # so that `given` holds until an operand changes
        elif self._leader is not None:
            self._leader.dyn_size_ext, given = given, None
        self._sizes = given

    @property
    def dyn_size(self) -> Any:
        """The raw tensor of `dyn_size_ext`, or None."""
        known = self.dyn_size_ext
        return None if known is None else known.raw

    @property
    def extent(self) -> Any:
        """The length of the padded axis, for a shape: an int, except while a graph is traced."""
        return sizes.memo_of(self).extent if self.dimension is None else self.dimension

    def get_dim_value(self) -> Any:
        """The size, or the largest of the sizes as a raw scalar."""
        return sizes.memo_of(self).largest.raw if self.dimension is None else self.dimension

    def get_dim_value_tensor(self) -> Tensor | int:
        return sizes.memo_of(self).largest if self.dimension is None else self.dimension

    get_size_tensor = sizes.get_size_tensor
    get_size_tensor_or_int = sizes.get_size_tensor_or_int
    get_dyn_size_ext_for_device = sizes.get_dyn_size_ext_for_device
    get_mask = sizes.get_mask

    def reset_eager(self) -> None:
        """Forget the sizes of the last batch."""
        self._memo = self._sources = None
        if self._sizes is not None:
            self._sizes = self._sizes.copy_template()

    def reset_raw(self, *, only_self: bool = False, include_parents: bool = False) -> None:
        self.reset_eager()

    # Identity

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Dim) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self.dimension if type(self._key) is tuple else self._key)

    def __lt__(self, other: Dim) -> bool:
        return (self.name or "") < (other.name or "")

    def get_same_base(self) -> Dim:
        """The dimension that stands for all that were declared the same."""
        return self._leader or self

    def copy(
        self,
        same_as_self: bool = True,
        description: str | None = None,
        kind: DimKind | None = None,
        match_priority: int | None = None,
    ) -> Dim:
        """A dimension with these sizes. Unless `same_as_self` is off, it equals this one."""
        twin = Dim(
            self.dimension,
            name=description or self.name,
            kind=kind or self.kind,
            match_priority=self.match_priority if match_priority is None else match_priority,
            dyn_size_ext=None if same_as_self else self.dyn_size_ext,
        )
        if same_as_self:
            twin._follow(self.get_same_base())
        return twin

    def with_sizes(self, own: Tensor) -> Dim:
        """An equal dimension with other sizes, such as those of one sequence."""
        twin = Dim(own, name=self.name, kind=self.kind)
        twin._leader, twin._key = self.get_same_base(), self._key
        return twin

    def copy_from(self, other: Dim) -> None:
        """Take the sizes of `other`, and stay a dimension of its own."""
        self.dimension, self.dyn_size_ext = other.dimension, other.dyn_size_ext

    def declare_same_as(self, other: Dim) -> None:
        """Make the two equal from now on. One that has no sizes gets those of the other."""
        if self.get_same_base() is other.get_same_base():
            return
        if self.dimension != other.dimension and self._has_sizes() and other._has_sizes():
            raise ValueError(f"{self} cannot be the same as {other}: their sizes differ.")
        leader = max(other, self, key=Dim._own_knowledge)
        if leader._derives_from(led := self if leader is other else other):
            leader = led
        if leader._own_knowledge() == 0:
            leader = leader.get_same_base()
        bases = self.get_same_base(), other.get_same_base()
        leader._vocab, leader._leader = bases[1]._vocab or bases[0]._vocab, None
        members = [*bases, *(alive for base in bases for ref in base._followers if (alive := ref()))]
        for base in bases:
            base._followers = ()
        for dim in members:
            if dim is not leader:
                dim._follow(leader)

    def _follow(self, leader: Dim) -> None:
        """Equal `leader`, and use its sizes whenever there are no own ones."""
        self._leader, self._key, self.dimension = leader, leader._key, leader.dimension
        leader._followers = [*(ref for ref in leader._followers if ref()), weakref.ref(self)]

    def _has_sizes(self) -> bool:
        return self.dimension is not None or self.dyn_size is not None

    def _own_knowledge(self) -> int:
        """How well a dimension could lead. Sizes that it only has from its leader may be those of an earlier batch."""
        has_sizes = self._has_sizes() and self._sizes is not None and self._sizes.raw is not None
        return 2 if has_sizes or (self.is_static() and self._leader is None) else int(self._formula is not None)

    def _derives_from(self, other: Dim) -> bool:
        operands = [side.get_same_base() for side in self._formula or () if isinstance(side, Dim)]
        return any(side is other.get_same_base() or side._derives_from(other) for side in operands)

    # Arithmetic

    def __add__(self, other: Term) -> Dim:
        return _as_dim(formulas.add(self, _as_term(other)))

    def __radd__(self, other: Term) -> Dim:
        return _as_dim(formulas.add(_as_term(other), self))

    def __sub__(self, other: Term) -> Dim:
        return _as_dim(formulas.subtract(self, _as_term(other)))

    def sub_left(self, other: Term) -> Dim:
        return _as_dim(formulas.subtract(self, _as_term(other), from_left=True))

    def __mul__(self, other: Term) -> Dim:
        return _as_dim(formulas.multiply(self, _as_term(other)))

    def __rmul__(self, other: Term) -> Dim:
        return _as_dim(formulas.multiply(_as_term(other), self))

    def __neg__(self) -> Dim:
        return -1 * self

    def __floordiv__(self, other: Term) -> Dim:
        return _as_dim(formulas.divide(self, "//", _as_term(other)))

    def __truediv__(self, other: Term) -> Dim:
        return _as_dim(formulas.divide(self, "/", _as_term(other)))

    def div_left(self, other: Term) -> Dim:
        return _as_dim(formulas.divide(self, "div_left", _as_term(other)))

    def ceildiv_left(self, other: Term) -> Dim:
        return _as_dim(formulas.divide(self, "ceildiv_left", _as_term(other)))

    def ceildiv_right(self, other: Term) -> Dim:
        return _as_dim(formulas.divide(self, "ceildiv_right", _as_term(other)))

    sub_right, div_right = __sub__, __truediv__

    def _derive(self, left: Term, symbol: str, right: Term) -> Dim:
        """The result of a formula with this operand. While it lives it is reused, and so are its masks."""
        if self._results is None:
            self._results = weakref.WeakValueDictionary()
        key = (*(side if isinstance(side, int) else (id(side),) for side in (left, right)), symbol)
        if (result := self._results.get(key)) is None:
            self._results[key] = result = _from_formula(left, symbol, right)
        return result

    # Copies, pickles and hashes

    def __repr__(self) -> str:
        return self._global_name() or f"Dim({self.dimension}, name={self.name!r})"

    short_repr = __repr__

    def _global_name(self) -> str | None:
        return "batch_dim" if self is batch_dim else "single_step_dim" if self is single_step_dim else None

    def __copy__(self) -> Dim:
        return self

    def __deepcopy__(self, memo: object) -> Dim:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return self._global_name() or super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        transient = ("_key", "_memo", "_followers", "_results", "_sources", "_operands")
        return {key: value for key, value in vars(self).items() if key not in transient}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Dim.__init__(self, None, kind=state["kind"])
        vars(self).update(state)
        self._vocab = vars(self).pop("vocab", self._vocab)
        if self._formula and self._formula[1] == "-":  # as the first releases stored a difference
            self._formula = (self._formula[0], "+", formulas.multiply(-1, self._formula[2]))
        self._key = self._formula or self._key
        if self._leader is not None:
            self._follow(self._leader)

    def __sis_state__(self) -> dict[str, Any]:
        """What enters a job's hash. The name does not."""
        return {"dim": self.dimension} | ({"kind": self.kind.name} if self.kind else {})


def _as_term(operand: Any) -> Term:
    if isinstance(operand, Dim):
        return operand if operand._key != ("constant", operand.dimension) else operand.extent
    if not hasattr(operand, "__index__"):
        raise TypeError(f"A Dim combines with a Dim or an int, not with {operand!r}.")
    return operator.index(operand)


def _as_dim(term: Term) -> Dim:
    if isinstance(term, Dim):
        return term
    constant = Dim(term, name=str(term))
    constant._key = ("constant", term)
    return constant


def _from_formula(left: Term, symbol: str, right: Term) -> Dim:
    dims = [side for side in (left, right) if isinstance(side, Dim)]
    a, b = (side.dimension if isinstance(side, Dim) else side for side in (left, right))
    is_feature = any(dim.is_feature_dim() for dim in dims) and not any(dim.is_batch_dim() for dim in dims)
    name = ("/" if symbol.isidentifier() else symbol).join(str(getattr(side, "name", side)) for side in (left, right))
    result = Dim(
        None if a is None or b is None else formulas.OPERATORS[symbol](a, b),
        name=name[-_LONGEST_NAME:],
        kind=Dim.Types.Feature if is_feature else Dim.Types.Spatial,
    )
    result._formula = (left, symbol, right)
    depth = 1 + max(dim._depth for dim in dims)
    if depth > _DEEPEST_FORMULA and result._has_sizes():
        result._sizes, result._formula = result.dyn_size_ext, None
        vars(result)["_operands"] = dims  # `_results` knows them by their addresses
    else:
        result._key, result._depth = result._formula, depth
    return result


batch_dim = Dim(None, name="global batch", kind=Dim.Types.Batch)
single_step_dim = Dim(1, name="single-step", kind=Dim.Types.Spatial, special=True)
"""Stands in for the time dimension where a module is to take one step, on a tensor that has no such axis."""
