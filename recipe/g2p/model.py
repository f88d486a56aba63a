"""What runs inside the training and decoding jobs. The recipe names it by strings, and so never imports torch."""

from itertools import groupby
from typing import Any

import torch
from torch import nn

import returnn.frontend as rf
from g2p.symbols import BLANK, LETTERS, PHONEMES
from returnn.forward_iface import ForwardCallbackIface
from returnn.tensor import Dim, Tensor, TensorDict

FRAMES_PER_LETTER = 2  # CTC needs a frame for each phoneme, and "x" alone is K S


class Model(nn.Module):
    def __init__(self, *, hidden: int, layers: int, dropout: float = 0.0, **_: Any):
        super().__init__()
        self.embedding = nn.Embedding(len(LETTERS), 64)
        self.lstm = nn.LSTM(64, hidden, layers, dropout=dropout, bidirectional=True)
        self.output = nn.Linear(2 * hidden, FRAMES_PER_LETTER * (BLANK + 1))

    def forward(self, letters: Tensor) -> torch.Tensor:
        """Log-probabilities of shape (batch, letter, frame, phoneme)."""
        embedded = self.embedding(letters.raw_tensor)
        packed = nn.utils.rnn.pack_padded_sequence(embedded, lengths(letters), batch_first=True, enforce_sorted=False)
        states, _ = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return torch.log_softmax(self.output(states).unflatten(-1, (FRAMES_PER_LETTER, -1)), dim=-1)


def lengths(sequences: Tensor) -> Any:
    return sequences.dims[1].get_size_tensor().raw_tensor


def train_step(*, model: Model, extern_data: TensorDict, **_: Any) -> None:
    letters, phonemes = extern_data["data"], extern_data["phonemes"]
    loss = nn.functional.ctc_loss(
        model(letters).flatten(1, 2).transpose(0, 1),
        phonemes.raw_tensor,
        input_lengths=FRAMES_PER_LETTER * lengths(letters),
        target_lengths=lengths(phonemes),
        blank=BLANK,
        reduction="sum",
        zero_infinity=True,  # "www" has more phonemes than frames
    )
    count = phonemes.dims[1].get_size_tensor()
    rf.get_run_ctx().mark_as_loss(loss, "ctc", custom_inv_norm_factor=count, use_normalized_loss=True)


def forward_step(*, model: Model, extern_data: TensorDict, **_: Any) -> None:
    letters = extern_data["data"]
    frames = Dim(FRAMES_PER_LETTER, name="frame")
    rf.get_run_ctx().mark_as_output(model(letters).argmax(-1), "best_path", dims=[*letters.dims, frames])


class WriteLexicon(ForwardCallbackIface):
    """Turns each best path into a pronunciation: repeats are merged, then blanks are dropped."""

    def __init__(self, filename: str):
        self.filename = filename
        self.lines: list[str] = []

    def process_seq(self, *, seq_tag: str, outputs: TensorDict, **_: Any) -> None:
        labels = [label for label, _ in groupby(outputs["best_path"].raw_tensor.flat) if label != BLANK]
        self.lines.append(" ".join([seq_tag, *(PHONEMES[label] for label in labels)]) + "\n")

    def finish(self) -> None:
        with open(self.filename, "w") as lexicon:
            lexicon.writelines(sorted(self.lines))
