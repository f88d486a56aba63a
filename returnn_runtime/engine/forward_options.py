"""What the forward task reads from the config."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from returnn_runtime.config import require
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.engine.options import DataOptions
from returnn_runtime.training.precision import PrecisionOptions


@dataclass(frozen=True, kw_only=True)
class ForwardOptions:
    forward_step: Callable[..., Any]
    forward_callback: Any
    model: ModelOptions
    data: DataOptions
    precision: PrecisionOptions
    torch_compile: bool | dict[str, Any] = False
    forward_data: Any = "eval"
    model_outputs: Any = None
    sort_dataset: bool = True
    allow_skipping_seqs_in_forward: bool = False
    forward_auto_split_batch_on_oom: bool = False

    def __post_init__(self) -> None:
        for key in () if self.allow_skipping_seqs_in_forward else ("min_seq_length", "max_seq_length"):
            require(not getattr(self.data, key), key, "unset in forward, unless allow_skipping_seqs_in_forward is set")
