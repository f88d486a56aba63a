"""Jobs that take some of a text's lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

from jobs.lib.arguments import require_count
from jobs.lib.files import located, zipped_if
from jobs.lib.mini_job import MiniJob
from jobs.text.lines import byte_lines, count_lines, in_processing, write_byte_lines
from returnn_runtime.errors import DataError
from serialization.snippets import resolved
from sisyphus import Job, Task, tk


@in_processing
class HeadJob(Job):
    """``out`` has the first ``num_lines``, or that ``ratio`` of the lines, and ``length`` says how many it has."""

    __sis_hash_exclude__: ClassVar = {"zip_output": True}

    def __init__(
        self,
        text_file: tk.Path,
        num_lines: int | tk.Variable | None = None,
        ratio: float | None = None,
        zip_output: bool = True,
    ) -> None:
        if bool(num_lines) == bool(ratio) or not 0 <= (ratio or 0) <= 1:
            raise ValueError("Give either num_lines, or a ratio above 0 and up to 1.")
        self.text_file = text_file
        self.num_lines = num_lines
        self.ratio = ratio
        self.zip_output = zip_output
        self.out = self.output_path(zipped_if(zip_output, "out"))
        if not zip_output:
            self.out.hash_overwrite = (self, "out.gz")  # as in i6_core
        self.length = self.output_var("length")

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt={"cpu": 1, "time": 2, "mem": 4})

    def run(self) -> None:
        count = int(count_lines(self.text_file) * self.ratio) if self.ratio else int(resolved(self.num_lines))
        self.length.set(write_byte_lines(self.out, islice(byte_lines(self.text_file), *self._bounds(count))))

    def _bounds(self, count: int) -> tuple[int, int | None]:
        """As for `head -n`, a negative count leaves out that many at the end."""
        return 0, count if count >= 0 else max(0, count_lines(self.text_file) + count)


@in_processing
class TailJob(HeadJob):
    """The same for the last lines."""

    def _bounds(self, count: int) -> tuple[int, int | None]:
        return max(0, count_lines(self.text_file) - abs(count)), None


@in_processing
class SplitTextFileJob(Job):
    """``out_split_text_files[1]`` and so on. ``num_text_file_lines`` is needed, since it decides how many there are."""

    def __init__(
        self,
        text_file: tk.Path,
        num_lines_per_split: int,
        num_text_file_lines: int | None = None,
        zip_output: bool = True,
    ) -> None:
        require_count("num_lines_per_split", num_lines_per_split)
        require_count("num_text_file_lines", num_text_file_lines)
        self.in_text_file = text_file
        self.num_lines_per_split = num_lines_per_split
        self.num_text_file_lines = num_text_file_lines
        self.zip_output = zip_output
        self.num_output_files = -(-(num_text_file_lines or 0) // num_lines_per_split)
        self.out_split_text_files = {
            number: self.output_path(zipped_if(zip_output, f"split.{number:04}.txt"))
            for number in range(1, self.num_output_files + 1)
        }
        self.run_rqmt: dict[str, Any] = {"cpu": 1, "mem": 1, "time": 6}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.run_rqmt)

    def run(self) -> None:
        lines, outputs = byte_lines(self.in_text_file), self.out_split_text_files.values()
        counts = [write_byte_lines(output, islice(lines, self.num_lines_per_split)) for output in outputs]
        if (left := sum(1 for _ in lines)) or not counts[-1]:
            raise DataError(
                f"{located(self.in_text_file)} has {sum(counts) + left} lines, "
                f"but num_text_file_lines is {self.num_text_file_lines}."
            )


@in_processing
class TakeNRandomLinesJob(MiniJob):
    """``out`` has ``num_lines`` of the lines that are not blank, in their order."""

    def __init__(
        self,
        text_file: tk.Path,
        num_lines: int,
        *,
        error_on_fewer_lines_than_selected: bool = True,
        gzip: bool = True,
        seed: int = 42,
    ) -> None:
        require_count("num_lines", num_lines)
        self.text = text_file
        self.num_lines = num_lines
        self.error_on_fewer_lines_than_selected = error_on_fewer_lines_than_selected
        self.gzip = gzip
        self.seed = seed
        self.out = self.output_path(zipped_if(gzip, "out.txt"))

    def run(self) -> None:
        import numpy as np

        count = sum(1 for _ in self._lines())
        if count < self.num_lines and self.error_on_fewer_lines_than_selected:
            raise DataError(f"{located(self.text)} has only {count} lines that are not blank, not {self.num_lines}.")
        chosen = set(np.random.RandomState(self.seed).permutation(count)[: self.num_lines].tolist())
        write_byte_lines(self.out, (line for number, line in enumerate(self._lines()) if number in chosen))

    def _lines(self) -> Iterator[bytes]:
        return (line for line in byte_lines(self.text) if line.decode(errors="replace").strip())
