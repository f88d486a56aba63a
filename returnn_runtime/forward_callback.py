"""What receives the outputs of a forward run."""

from typing import Any

from returnn_runtime.tensor import TensorDict
from returnn_runtime.upstream import known_as


@known_as("returnn.forward_iface")
class ForwardCallbackIface:
    """The base class of a config's `forward_callback`."""

    def init(self, *, model: Any) -> None:
        """Called before the first sequence."""

    def process_seq(self, *, seq_tag: str, outputs: TensorDict) -> None:
        """Called for each sequence. The outputs hold NumPy arrays, without batch axis or padding."""

    def finish(self) -> None:
        """Called after the last sequence, and only if all went well."""
