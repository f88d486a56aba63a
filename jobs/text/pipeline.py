"""Text through shell commands."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobs.lib.files import zipped_if
from jobs.text.lines import clean_blocks, count_lines, in_processing
from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import atomic_path
from sisyphus import Job, Task, tk


@in_processing
class PipelineJob(Job):
    """``out`` is what the commands in ``pipeline`` make of the files. Write a brace in a command as ``{{``.

    An empty result is an error, and so is one of another length under ``check_equal_length``, which is not hashed.
    """

    def __init__(
        self,
        text_files: tk.Path | Sequence[tk.Path],
        pipeline: Sequence[Any],
        zip_output: bool = False,
        check_equal_length: bool = False,
        mini_task: bool = False,
    ) -> None:
        if isinstance(pipeline, str):
            raise ValueError(f"pipeline must be a list of commands, such as [{pipeline!r}].")
        self.text_files = text_files
        self.pipeline = pipeline
        self.zip_output = zip_output
        self.check_equal_length = check_equal_length
        self.mini_task = mini_task
        self.out = self.output_path(zipped_if(zip_output, "out"))
        self.rqmt: dict[str, Any] | None = None

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        unhashed = ("check_equal_length", "mini_task")
        return super().hash({name: value for name, value in parsed_args.items() if name not in unhashed})

    def tasks(self) -> Iterator[Task]:
        rqmt = None if self.mini_task else self.rqmt or {"cpu": 1, "mem": 4, "time": 8}
        yield Task("run", resume="run", rqmt=rqmt, mini_task=self.mini_task)

    def run(self) -> None:
        script = " | ".join([*map(self._filled, self.pipeline), "gzip -n" if self.zip_output else "cat"])
        print("Running", script, flush=True)
        with atomic_path(self.out) as partial:
            given, made = self._feed(script, partial), count_lines(tk.Path(str(partial)))
            if not made or (self.check_equal_length and made != given):
                raise DataError(f"The pipeline made {made} lines out of {given}: {script}")

    def _filled(self, command: object) -> str:
        try:
            return str(command).format_map(vars(self))
        except (KeyError, IndexError, ValueError):
            raise ValueError(f"Double each brace in the command {str(command)!r}, as in {{{{print $1}}}}.") from None

    def _feed(self, script: str, output: Path) -> int:
        """Returns the number of lines in the input, of which a command such as `head` may read only some."""
        command, count = ["bash", "-eu", "-o", "pipefail", "-c", script], 0
        files: Any = self.text_files if isinstance(self.text_files, list | tuple) else [self.text_files]
        with output.open("wb") as file, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file) as process:
            assert process.stdin
            for block in (block for each in files for block in clean_blocks(each)):
                count += block.count(b"\n")
                with suppress(BrokenPipeError):
                    process.stdin.write(block)
            with suppress(BrokenPipeError):
                process.stdin.close()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, script)
        return count
