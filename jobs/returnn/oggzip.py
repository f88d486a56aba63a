"""A corpus as one archive of Ogg files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, ClassVar

from jobs.lib.files import located
from jobs.returnn.launch import Location
from sisyphus import Job, Task, tk

__all__ = ["BlissToOggZipJob"]


class BlissToOggZipJob(Job):
    """``out_ogg_zip`` is for ``OggZipDataset``. ``segments`` is a segment file, or a job's ``out_segment_path``,
    whose files are converted in parallel.

    It needs neither FFmpeg nor RETURNN: ``returnn_root`` only enters the hash. The two sample rates belong to
    ``rasr_cache``, which is not supported, and convert nothing.
    """

    __sis_hash_exclude__: ClassVar = {"no_audio": False, "ffmpeg_acodec": None}

    def __init__(
        self,
        bliss_corpus: tk.Path,
        segments: Any = None,
        rasr_cache: None = None,
        raw_sample_rate: int | None = None,
        feat_sample_rate: int | None = None,
        no_conversion: bool = False,
        no_audio: bool = False,
        ffmpeg_acodec: None = None,
        returnn_python_exe: Location | None = None,
        returnn_root: Location | None = None,
    ) -> None:
        if rasr_cache is not None or ffmpeg_acodec:
            raise ValueError(
                "rasr_cache and ffmpeg_acodec are not supported. They need i6_core's job and real RETURNN."
            )
        self.bliss_corpus = bliss_corpus
        self.segments = segments
        self.no_conversion = no_conversion
        self.no_audio = no_audio
        self.concurrent = len(segments.hidden_paths) if hasattr(segments, "hidden_paths") else 1
        self.returnn_root = returnn_root
        self.out_ogg_zip = self.output_path("out.ogg.zip")
        self.rqmt: dict[str, Any] | None = None
        self.merge_rqmt: dict[str, Any] | None = {"cpu": 1, "mem": 1, "time": 1}

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        return super().hash({name: value for name, value in parsed_args.items() if name != "returnn_python_exe"})

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt, mini_task=not self.rqmt, args=range(1, self.concurrent + 1))
        if self.concurrent > 1:
            yield Task("merge", resume="merge", rqmt=self.merge_rqmt, mini_task=not self.merge_rqmt)

    def run(self, task_id: int) -> None:
        from returnn_runtime.corpus.ogg_zip import Conversion, write_ogg_zip

        segments = self.segments.hidden_paths[task_id] if hasattr(self.segments, "hidden_paths") else self.segments
        write_ogg_zip(
            located(self.bliss_corpus),
            self._parts()[task_id - 1] if self.concurrent > 1 else self.out_ogg_zip,
            Conversion(has_audio=not self.no_audio, copies=self.no_conversion),
            None if segments is None else located(segments),
        )

    def merge(self) -> None:
        from returnn_runtime.corpus.ogg_zip import merge_ogg_zips

        if not os.path.exists(self.out_ogg_zip):  # or an interrupted attempt has already removed some parts
            merge_ogg_zips(self._parts(), self.out_ogg_zip)
        for part in filter(os.path.exists, self._parts()):
            os.remove(part)

    def _parts(self) -> list[str]:
        return [f"ogg.{number}.zip" for number in range(1, self.concurrent + 1)]
