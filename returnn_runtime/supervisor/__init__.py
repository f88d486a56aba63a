"""The train process manager: a small parent that restarts a crashed trainer. It imports neither torch nor NumPy.

Only the config knows whether restarts are wanted, and running it may import torch. So the supervisor never reads it:
it starts the trainer at once, and the trainer reports back.
"""

from returnn_runtime.supervisor.link import Failure, Link
from returnn_runtime.supervisor.restarts import supervise

__all__ = ["Failure", "Link", "supervise"]
