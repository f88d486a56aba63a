"""`python -m returnn_runtime`."""

import sys

from returnn_runtime.cli import main

if __name__ == "__main__":
    sys.exit(main())
