"""`python -m returnn`."""

import sys

from returnn_runtime.cli import main

if __name__ == "__main__":
    sys.exit(main())
