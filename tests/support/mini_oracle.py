"""Runs the config of each folder on MiniReturnn. Runs as a script, with a checkout on PYTHONPATH."""

import os
import subprocess
import sys

import returnn

assert "returnn_runtime" not in returnn.__file__

os.environ["PYTHONPATH"] += os.pathsep + os.path.join(sys.prefix, "originals")
for folder in sys.argv[1:]:
    entry = os.path.join(os.path.dirname(returnn.__path__[0]), "rnn.py")
    subprocess.run([sys.executable, entry, "returnn.config"], cwd=folder, check=True)
