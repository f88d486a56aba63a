"""What ``CtcRecognitionJob`` has the runtime do with each sequence. It works in real RETURNN too."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from jobs.lib.ctc_search import best_path, prefix_search
from returnn.forward_iface import ForwardCallbackIface
from returnn_runtime.errors import ConfigError, DataError


class CtcSearch(ForwardCallbackIface):
    """Writes a line of JSON for each sequence: its tag, the number of outputs, and the hypotheses as label ids."""

    def __init__(self, *, filename: str, output_name: str, blank_index: int | None, beam_size: int) -> None:
        self._filename, self._output_name = filename, output_name
        self._blank_index, self._beam_size = blank_index, beam_size
        self._lines: list[str] = []

    def process_seq(self, *, seq_tag: str, outputs: Any, **_: Any) -> None:
        log_probs = self._log_probs(seq_tag, outputs)
        count = log_probs.shape[1]
        if not 0 <= (blank := count - 1 if self._blank_index is None else self._blank_index) < count:
            raise ConfigError(f"blank_index is {blank}, but the model has {count} outputs.")
        is_greedy = self._beam_size == 1
        found = [best_path(log_probs, blank)] if is_greedy else prefix_search(log_probs, blank, self._beam_size)
        self._lines.append(json.dumps([str(seq_tag), count, found]) + "\n")

    def finish(self) -> None:
        with open(self._filename, "w", encoding="utf-8") as file:
            file.writelines(self._lines)

    def _log_probs(self, tag: str, outputs: Any) -> np.typing.NDArray[np.float64]:
        name = self._output_name
        if name not in outputs.data:
            raise ConfigError(f"forward_step must mark the output {name!r}, but marked {list(outputs.data)}.")
        dims, scores = outputs[name].dims, np.asarray(outputs[name].raw_tensor, np.float64)
        if len(dims) == 2 and dims[1].dimension is None and dims[0].dimension is not None:
            dims, scores = dims[::-1], scores.T
        if len(dims) != 2 or dims[0].dimension is not None:  # then padding would be recognized too
            raise ConfigError(
                f"The output {name!r} must have the dims [batch, time, labels], with each sequence's length in its "
                f"time Dim. Without the batch it has {list(dims)}."
            )
        if not np.isfinite(peaks := scores.max(axis=1, keepdims=True)).all():
            raise DataError(f"The output {name!r} for {tag!r} has NaN or infinite values. Has the training diverged?")
        shifted = scores - peaks
        normalized: np.typing.NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return normalized
