"""Where i6_core's `BlissToOggZipJob` looks for its tool in a `returnn_root`."""

import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    if find_spec("returnn_runtime") is None:  # a Python that has torch, but not Merope
        sys.path.append(str(Path(__file__).resolve().parents[3]))

    from returnn_runtime.tools.bliss_to_ogg_zip import main

    sys.exit(main())
