"""A corpus's samples in an HDF file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from jobs.lib.arguments import require_count
from jobs.lib.corpus import Segment, open_corpus
from jobs.lib.enums import PortedEnum
from jobs.lib.files import located
from returnn_runtime.corpus.selecting import listed_segments, once_each
from returnn_runtime.errors import DataError
from returnn_runtime.upstream import known_as
from sisyphus import Job, Task, tk

if TYPE_CHECKING:
    from returnn_runtime.corpus.sound import Samples, Sound

_in_hdf = known_as("jobs.returnn.hdf")
_DTYPES = ("float64", "float32", "int32", "int16")


def _channel(data: Samples, segment: Segment, channel: int | None) -> Samples:
    if channel is None or not 0 <= channel < data.shape[1]:
        raise DataError(
            f"{segment.recording.audio} has {data.shape[1]} channel(s), and {segment.fullname()!r} needs channel "
            f"{channel}. Choose one from 0, as in multi_channel_strategy=BlissToPcmHDFJob.PickNth(0)."
        )
    return data[:, channel : channel + 1]


@_in_hdf
class BlissToPcmHDFJob(Job):
    """``out_hdf`` has one channel of each segment. Its start and length are multiples of ``round_factor`` samples."""

    @_in_hdf
    class BaseStrategy:
        """For mono files."""

        def __eq__(self, other: object) -> bool:
            return type(other) is type(self)

        def process(self, data: Samples, segment: Segment) -> Samples:
            return _channel(data, segment, 0 if data.shape[1] == 1 else None)

    @_in_hdf
    @dataclass(frozen=True)
    class PickNth(BaseStrategy):
        channel: int

        def process(self, data: Samples, segment: Segment) -> Samples:
            return _channel(data, segment, self.channel)

    @_in_hdf
    class TrackBasedStrategy(BaseStrategy):
        """Takes the channel that the segment names."""

        def process(self, data: Samples, segment: Segment) -> Samples:
            return _channel(data, segment, segment.track)

    @_in_hdf
    class RoundingScheme(PortedEnum):
        start_and_duration = 1
        """Both are rounded down."""
        rasr_compatible = 2
        """The start is rounded up, and the end down."""

    _MONO = BaseStrategy()
    __sis_hash_exclude__: ClassVar = {
        "multi_channel_strategy": _MONO,
        "rounding": RoundingScheme.start_and_duration,
        "round_factor": 1,
        "target_sampling_rate": None,
    }

    def __init__(
        self,
        bliss_corpus: tk.Path,
        segment_file: tk.Path | None = None,
        output_dtype: str = "int16",
        multi_channel_strategy: BaseStrategy = _MONO,
        returnn_root: tk.Path | None = None,
        rounding: RoundingScheme = RoundingScheme.start_and_duration,
        round_factor: int = 1,
        target_sampling_rate: int | None = None,
    ) -> None:
        require_count("round_factor", round_factor)
        if output_dtype not in _DTYPES:
            raise ValueError(f"output_dtype must be one of {', '.join(_DTYPES)}, not {output_dtype!r}.")
        self.bliss_corpus = bliss_corpus
        self.segment_file = segment_file
        self.output_dtype = output_dtype
        self.multi_channel_strategy = multi_channel_strategy
        self.returnn_root = returnn_root
        self.rounding = rounding
        self.round_factor = round_factor
        self.target_sampling_rate = target_sampling_rate
        self.out_hdf = self.output_path("audio.hdf")
        self.rqmt: dict[str, Any] = {"cpu": 1, "mem": 4, "time": 8}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        from returnn_runtime.corpus.sound import Sounds, as_dtype, resampled
        from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

        if os.path.exists(self.out_hdf):  # from an attempt that was interrupted at its very end
            os.remove(self.out_hdf)
        sounds = Sounds(located(self.bliss_corpus))
        with open_corpus(self.bliss_corpus) as corpus, SimpleHDFWriter(self.out_hdf, dim=1) as writer:
            for segment in once_each(listed_segments(corpus, self.segment_file)):
                sound, tag = sounds.read(segment.recording.audio), segment.fullname()
                samples = sound.stretch(*self._stretch(segment, sound), tag)
                samples = self.multi_channel_strategy.process(data=samples, segment=segment)
                stored = as_dtype(resampled(samples, sound.rate, self.target_sampling_rate), self.output_dtype)
                writer.insert_batch(stored[None], [len(stored)], [tag])

    def _stretch(self, segment: Segment, sound: Sound) -> tuple[int, int]:
        """The first sample, and their number."""

        def samples(seconds: float, rounded: Any = math.floor) -> int:
            return int(rounded(seconds * sound.rate / self.round_factor)) * self.round_factor

        is_rasr = self.rounding.name == "rasr_compatible"
        first = samples(segment.start, math.ceil if is_rasr else math.floor)
        if segment.end == math.inf:
            return first, (len(sound.samples) - first) // self.round_factor * self.round_factor
        return first, samples(segment.end) - first if is_rasr else samples(segment.end - segment.start)
