"""`merope init`"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from merope.errors import SetupError
from merope.new_setup import example_names, write_setup


def main(arguments: argparse.Namespace) -> int:
    if arguments.example not in (None, *example_names()):
        raise SetupError(f"There is no example {arguments.example!r}. Choose from: {', '.join(example_names())}.")
    try:
        write_setup(Path(arguments.directory), arguments.example)
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}. Choose another directory.") from None
    print(f"The setup is ready. Next: cd {shlex.quote(arguments.directory)} && merope run")
    return 0
