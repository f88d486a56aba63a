"""Features and targets, computed once and stored in HDF shards."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jobs.audio.sharding import Piece, plan_shards, read_shard
from jobs.lib.arguments import require_count
from jobs.lib.corpus import open_corpus
from jobs.lib.files import located
from returnn_runtime.corpus.selecting import listed_segments, once_each
from returnn_runtime.errors import DataError
from serialization.snippets import resolved
from sisyphus import Job, Task, tk

if TYPE_CHECKING:
    from returnn_runtime.audio import ExtractAudioFeatures
    from returnn_runtime.corpus.sound import Samples, Sound
    from returnn_runtime.vocabulary import Vocabulary

__all__ = ["CorpusToFeatureHdfJob"]

_RATE_FILE = "sample_rate"


class CorpusToFeatureHdfJob(Job):
    """Writes ``out_hdfs``: ``shards`` files with about equally much audio, each in a task of its own.

    ``audio`` and ``targets`` are the options that ``OggZipDataset`` has, and give the keys ``data`` and ``classes``.
    Audio is converted to ``audio["sample_rate"]``; without that, all files must have one rate. ``channel`` is a number
    from 0 or ``"mix"``; without it a segment's ``track`` counts, and else files must be mono.
    """

    def __init__(
        self,
        bliss_corpus: tk.Path,
        *,
        audio: Mapping[str, Any],
        targets: Mapping[str, Any] | None = None,
        segment_file: tk.Path | None = None,
        shards: int = 1,
        channel: int | Literal["mix"] | None = None,
    ) -> None:
        require_count("shards", shards)
        if not isinstance(audio, Mapping) or not isinstance(targets, Mapping | None):
            raise ValueError('audio and targets must be dicts of options, such as audio={"features": "mfcc"}.')
        if channel not in (None, "mix") and not (isinstance(channel, int) and channel >= 0):
            raise ValueError(f'channel must be a number from 0, "mix" or None, not {channel!r}.')
        self.bliss_corpus = bliss_corpus
        self.audio = audio
        self.targets = targets
        self.segment_file = segment_file
        self.channel = channel
        self.out_hdfs = [self.output_path(f"shard.{number}.hdf") for number in range(1, shards + 1)]
        self.rqmt: dict[str, Any] = {"cpu": 1, "mem": 4, "time": 8}

    def tasks(self) -> Iterator[Task]:
        yield Task("plan", resume="plan", mini_task=True)
        yield Task("run", resume="run", rqmt=self.rqmt, args=range(1, len(self.out_hdfs) + 1))

    def plan(self) -> None:
        from returnn_runtime.corpus.sound import Sounds

        extractor, _ = self._converters()  # bad options show before any task is queued
        sounds = Sounds(located(self.bliss_corpus))
        with open_corpus(self.bliss_corpus) as corpus:
            segments = once_each(listed_segments(corpus, self.segment_file, needs_all=True))
            plan_shards(segments, len(self.out_hdfs), sounds, needs_text=self.targets is not None)
        Path(_RATE_FILE).write_text(str(extractor.sample_rate or sounds.read(next(read_shard(1)).audio).rate))

    def run(self, number: int) -> None:
        import numpy as np

        from returnn_runtime.corpus.sound import Sounds
        from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

        (extractor, vocabulary), sounds = self._converters(), Sounds(located(self.bliss_corpus))
        rate, output = int(Path(_RATE_FILE).read_text()), self.out_hdfs[number - 1].get_path()
        if os.path.exists(output):  # from an attempt that was interrupted at its very end
            os.remove(output)
        extra_type = {"classes": (vocabulary.num_labels, 1, "int32")} if vocabulary else None
        with SimpleHDFWriter(output, dim=extractor.get_feature_dimension(), extra_type=extra_type) as writer:
            for piece in read_shard(number):
                seed = zlib.crc32(piece.tag.encode())  # so that chance does not depend on the sharding
                if extractor.is_random:
                    extractor.random_state = np.random.RandomState(seed)
                samples = self._samples(piece, sounds.read(piece.audio), rate)
                features = extractor.get_audio_features(samples, rate, piece.tag).astype(np.float32, copy=False)
                extra = {"classes": np.array([_labels(piece, vocabulary, seed)], np.int32)} if vocabulary else None
                writer.insert_batch(features[None], [len(features)], [piece.tag], extra)

    def _converters(self) -> tuple[ExtractAudioFeatures, Vocabulary | None]:
        from returnn_runtime.audio import ExtractAudioFeatures
        from returnn_runtime.vocabulary import Vocabulary

        extractor = ExtractAudioFeatures(**resolved(dict(self.audio)))
        if extractor.num_channels is not None:
            raise ValueError('audio["num_channels"] is not supported here. Choose one with the argument channel.')
        return extractor, None if self.targets is None else Vocabulary.create_vocab(**resolved(dict(self.targets)))

    def _samples(self, piece: Piece, sound: Sound, rate: int) -> Samples:
        from returnn_runtime.corpus.sound import resampled

        if sound.rate != rate and not self.audio.get("sample_rate"):
            raise DataError(f'{sound.file} has {sound.rate} Hz, but others have {rate}. Set audio["sample_rate"].')
        samples, channel = sound.between(piece.start, piece.end, piece.tag), self.channel
        channel, count = piece.track if channel is None else channel, samples.shape[1]
        if count > 1 and channel is None:
            raise DataError(f'{sound.file} has {count} channels. Choose one as in channel=0, or set channel="mix".')
        if isinstance(channel, int) and channel >= count:
            raise DataError(f"{sound.file} has {count} channel(s), counted from 0, but {piece.tag!r} needs {channel}.")
        return resampled(samples[:, channel] if isinstance(channel, int) else samples.mean(axis=1), sound.rate, rate)


def _labels(piece: Piece, vocabulary: Vocabulary, seed: int) -> list[int]:
    if vocabulary.is_random:
        vocabulary.set_random_seed(seed)
    try:
        return vocabulary.get_seq(piece.text)
    except DataError as error:
        raise DataError(f"The transcript of {piece.tag!r}: {error}") from None
