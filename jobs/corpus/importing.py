"""Jobs that make a Bliss corpus from what people have."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from jobs.corpus.sources import kaldi, librispeech, manifest
from jobs.corpus.sources.assembly import Utterance, assemble
from jobs.lib.files import located
from jobs.lib.mini_job import MiniJob
from sisyphus import tk

__all__ = ["KaldiToCorpusJob", "LibriSpeechToCorpusJob", "ManifestToCorpusJob"]


class _ImportJob(MiniJob):
    """Gives ``out_corpus``, its tags in ``out_segments``, ``out_num_segments`` and ``out_hours``."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or name.split() != [name] or "/" in name:
            raise ValueError(f"name begins each tag, so it must be one word without a slash, not {name!r}.")
        self.name = name
        self.out_corpus = self.output_path("corpus.xml.gz")
        self.out_segments = self.output_path("segments")
        self.out_num_segments = self.output_var("num_segments")
        self.out_hours = self.output_var("hours")

    def _assemble(self, utterances: Iterable[Utterance], source: str) -> None:
        count, seconds = assemble(utterances, source, self.name, self.out_corpus, self.out_segments)
        self.out_num_segments.set(count)
        self.out_hours.set(round(seconds / 3600, 4))


class ManifestToCorpusJob(_ImportJob):
    """From a CSV, TSV or JSON Lines file with a row for each utterance.

    Audio paths start at ``audio_dir``, by default the manifest's folder. ``columns`` names a column for any of the
    roles ``audio``, ``text``, ``id``, ``speaker``, ``start``, ``end`` and ``duration``, or None to do without it.
    """

    def __init__(
        self,
        manifest_file: tk.Path,
        *,
        name: str = "corpus",
        audio_dir: tk.Path | None = None,
        columns: Mapping[str, str | None] | None = None,
    ) -> None:
        super().__init__(name)
        manifest.column_names(columns)  # to fail in the recipe
        self.manifest_file = manifest_file
        self.audio_dir = audio_dir
        self.columns = columns

    def run(self) -> None:
        file = located(self.manifest_file)
        folder = os.path.dirname(file) if self.audio_dir is None else located(self.audio_dir)
        self._assemble(manifest.utterances(file, folder, self.columns), file)


class KaldiToCorpusJob(_ImportJob):
    """From ``wav.scp`` and ``text``, with ``segments``, ``utt2spk`` and ``spk2gender`` if they are there.

    Relative audio paths start at ``audio_dir``, by default ``data_dir``. Commands in ``wav.scp`` are never run.
    """

    def __init__(self, data_dir: tk.Path, *, name: str = "corpus", audio_dir: tk.Path | None = None) -> None:
        super().__init__(name)
        self.data_dir = data_dir
        self.audio_dir = audio_dir

    def run(self) -> None:
        folder = located(self.data_dir)
        self._assemble(kaldi.utterances(folder, folder if self.audio_dir is None else located(self.audio_dir)), folder)


class LibriSpeechToCorpusJob(_ImportJob):
    """From a folder such as ``dev-clean``, with ``*.trans.txt`` files beside their audio at any depth."""

    def __init__(self, folder: tk.Path, *, name: str = "corpus") -> None:
        super().__init__(name)
        self.folder = folder

    def run(self) -> None:
        self._assemble(librispeech.utterances(located(self.folder)), located(self.folder))
