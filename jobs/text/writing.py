"""Jobs that write a recipe's values to a file."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from typing import Any, ClassVar, TextIO

from jobs.lib.files import output_name
from jobs.lib.mini_job import MiniJob
from jobs.text.lines import in_processing
from returnn_runtime.formats.text_output import create_text
from serialization.snippets import resolved


@in_processing
class WriteToTextFileJob(MiniJob):
    """``out_file`` has a string as it is, a dict as lines of ``key: value``, and anything else item by item."""

    __sis_hash_exclude__: ClassVar[Mapping[str, Any]] = {"out_name": "file.txt"}

    def __init__(self, content: Any, out_name: str = "file.txt") -> None:
        self.content = content
        self.out_file = self.output_path(output_name(out_name, "out_name"))

    def run(self) -> None:
        with create_text(self.out_file) as file:
            self.write_content_to_file(file)

    def write_content_to_file(self, file_handler: TextIO) -> None:
        content = resolved(self.content)
        if isinstance(content, str):
            file_handler.write(content)
        elif isinstance(content, Mapping):
            file_handler.writelines(f"{key}: {resolved(value)}\n" for key, value in content.items())
        else:  # a set has another order in each process
            items = sorted(content, key=str) if isinstance(content, set | frozenset) else content
            file_handler.writelines(f"{item}\n" for item in items)


@in_processing
class WriteToCsvFileJob(WriteToTextFileJob):
    """``out_file`` has a row for each entry of the dict: its key, and its value or list of values."""

    __sis_hash_exclude__: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, content: Any, *, out_name: str = "file.txt", delimiter: str = "\t") -> None:
        super().__init__(content, out_name)
        self.delimiter = delimiter

    def write_content_to_file(self, file_handler: TextIO) -> None:
        entries = ((key, resolved(value)) for key, value in resolved(self.content).items())
        rows = ([key, *value] if isinstance(value, list) else [key, value] for key, value in entries)
        csv.writer(file_handler, delimiter=self.delimiter).writerows(rows)
