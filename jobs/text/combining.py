"""Jobs that make one text of several."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from jobs.lib.files import output_name, zipped_if
from jobs.text.lines import byte_lines, clean_blocks, in_processing
from returnn_runtime.formats.text_output import create_bytes
from sisyphus import Job, Task, tk


@in_processing
class ConcatenateJob(Job):
    """``out`` has the files one after the other. If there is only one, ``out`` is that file itself."""

    def __init__(self, text_files: Collection[tk.Path | str], zip_out: bool = True, out_name: str = "out") -> None:
        if not isinstance(text_files, list | tuple | set) or not text_files:
            raise ValueError(f"text_files must be a list of at least one file, not {text_files!r}.")
        self.text_files = sorted(text_files, key=str) if isinstance(text_files, set) else list(text_files)
        self.zip_out = zip_out
        name = zipped_if(zip_out, output_name(out_name, "out_name"))
        self.out: Any = self.text_files[0] if len(text_files) == 1 else self.output_path(name)

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt={"mem": 3, "time": 3})

    def run(self) -> None:
        if len(self.text_files) > 1:
            with create_bytes(self.out) as output:
                output.writelines(block for file in self.text_files for block in clean_blocks(file))


@in_processing
class SetDifferenceJob(Job):
    """``out_file`` has the lines of ``minuend`` that ``subtrahend`` lacks: sorted, once each, and none empty."""

    def __init__(self, minuend: tk.Path, subtrahend: tk.Path, gzipped: bool = False) -> None:
        self.minuend = minuend
        self.subtrahend = subtrahend
        self.out_file = self.output_path(zipped_if(gzipped, "diff.txt"))
        self.rqmt: dict[str, Any] = {"cpu": 1, "time": 1, "mem": 1}

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self) -> None:
        with create_bytes(self.out_file) as file:
            file.write(b"\n".join(sorted(set(byte_lines(self.minuend)).difference(byte_lines(self.subtrahend), [b""]))))
