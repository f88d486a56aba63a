"""How a worker is started: what the manager and the worker have to agree on."""

import os
import sys

# Holds an attempt's file name. It tells a worker which attempt it was started for, and marks its descendants.
ATTEMPT_VARIABLE = "MEROPE_ATTEMPT"

# Two words, as in Sisyphus: settings and wrappers replace the first and keep the second.
OWN_COMMAND = (sys.executable, os.path.join(os.path.dirname(__file__), "__main__.py"))
