"""Another dataset, passed through a user's function."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.datasets.epochs import Epoch, Seq, Stream, never_falling
from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.mapper import Mapper, read_map_outputs
from returnn_runtime.datasets.native import Picker
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.datasets.wrapping import Wrapper
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as
from returnn_runtime.workers import Dealer, Replica, Workers, take_turns


@known_as("returnn.datasets.postprocessing")
class PostprocessingDataset(Wrapper):
    """`map_seq` changes each sequence, or `map_seq_stream` their iterator. `map_outputs` describes what comes out.

    With `num_workers`, that many copies of the function take turns, each with a generator of its own.
    """

    def __init__(
        self,
        *,
        dataset: Any,
        map_seq: Callable[..., Any] | None = None,
        map_seq_stream: Callable[..., Any] | None = None,
        map_outputs: Mapping[str, Any] | None = None,
        map_seq_stream_preserves_num_seqs: bool | None = None,
        buf_size: int = 1,
        num_workers: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        function = map_seq or map_seq_stream
        if not callable(function) or (map_seq and map_seq_stream):
            raise ConfigError(f"{self} needs a function as either map_seq or map_seq_stream.")
        if self.seq_ordering != "default":
            raise ConfigError(
                f'{self}: its seq_ordering is {self.seq_ordering!r}. Set "default" here, and order the dataset inside.'
            )
        self._maps_stream, self._num_workers = map_seq is None, num_workers
        self._keeps_count = map_seq_stream_preserves_num_seqs
        if self._keeps_count is None or not self._maps_stream:
            self._keeps_count = not self._maps_stream or bool(getattr(function, "preserves_num_seqs", False))
        self._outputs = None if map_outputs is None else read_map_outputs(map_outputs, str(self))
        self.inner = self.resources.enter_context(open_native(dataset, self.context, name=self.name))
        # Now and not in an epoch: to learn its keys, a dataset may read a sequence, and so draw at random.
        outputs = self.inner.specs if self._outputs is None else self._outputs[0]
        self._mapper = Mapper(str(self), function, self._maps_stream, self.inner.specs, self.inner.labels, outputs)

    def select(self, epoch: int) -> Stream:
        return self._mapped(epoch, self.inner.select(epoch))

    def take(self, epoch: int, order: Indices) -> Epoch:
        return super().take(epoch, order) if self._maps_stream else self._mapped(epoch, self.inner.take(epoch, order))

    def picker(self, tags: Sequence[str], needed: NDArray[np.bool_] | None = None) -> Picker:
        if self._maps_stream:
            return super().picker(tags, needed)
        pick = self.inner.picker(tags, needed)
        return lambda epoch, rows: self._mapped(epoch, pick(epoch, rows))

    def describe(self) -> Iterator[tuple[str, Specs]]:
        inner = list(self.inner.describe())  # which checks its files in either case
        return iter(inner if self._outputs is None else [(f"map_outputs of {self}", self._outputs[0])])

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return self.inner.labels if self._outputs is None else self._outputs[1]

    def get_all_tags(self) -> Sequence[str]:
        if self._maps_stream:
            raise NotImplementedError(f"{self} cannot list its tags, as map_seq_stream may change them.")
        return super().get_all_tags()

    def _mapped(self, epoch: int, source: Epoch) -> Stream:
        count = source.count if self._keeps_count else None
        seqs = self._counted(self._through_function(epoch, source), count)
        return Stream(seqs, count, None if self._maps_stream else source.corpus_order)

    def _through_function(self, epoch: int, source: Epoch) -> Iterator[Seq]:
        seed, numbered = self.ordering.seed(epoch), enumerate(source)
        if not self._num_workers:
            yield from self._mapper.apply(epoch, seed, numbered)
            return
        own = (self.name, *self.context.seed_for(epoch))
        dealer, lanes = Dealer(numbered, own), []
        for seat, replica in enumerate(self._replicas):
            rng_seed = (seed * 683859 * self._num_workers + 30411 * seat) % (2**32 - 1)  # as RETURNN's workers have
            lanes.append(replica.run(Mapper.apply, epoch, rng_seed, seed=(*own, seat), dealer=dealer))
        yield from never_falling(take_turns(lanes))

    def _counted(self, seqs: Iterable[Seq], count: int | None) -> Iterator[Seq]:
        given = 0
        for given, seq in enumerate(seqs, 1):
            seq.tag = seq.tag or f"seq-{given - 1}"
            yield seq
        if count not in (None, given):
            raise DataError(f"{self}: map_seq_stream was to keep the number of sequences, {count}, but gave {given}.")

    @cached_property
    def _replicas(self) -> list[Replica]:
        replicas = [self.context.workers.host(seat, partial(_own, self._mapper)) for seat in range(self._num_workers)]
        for replica in replicas:
            self.resources.callback(replica.close)
        return replicas


def _own(mapper: Mapper, workers: Workers) -> Mapper:
    return mapper
