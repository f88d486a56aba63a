"""A convolution and a BiLSTM, with an output for each word and CTC's blank."""

from typing import Any

from torch import nn

import returnn.frontend as rf
from returnn.tensor import Dim


class Model(nn.Module):
    def __init__(self, words: int = 10, **_: Any):
        super().__init__()
        self.convolution = nn.Sequential(nn.Conv1d(40, 128, 7, stride=3, padding=3), nn.ReLU(), nn.Dropout(0.1))
        self.lstm = nn.LSTM(128, 96, num_layers=2, dropout=0.2, bidirectional=True)
        self.output = nn.Linear(2 * 96, words + 1)

    def forward(self, audio: Any) -> tuple[Any, Any]:
        """Log-probabilities of shape (time, batch, output), and each sequence's length."""
        frames = self.convolution(audio.raw_tensor.transpose(1, 2)).permute(2, 0, 1)
        lengths = (audio.dims[1].dyn_size + 2) // 3
        states, _ = self.lstm(nn.utils.rnn.pack_padded_sequence(frames, lengths, enforce_sorted=False))
        return self.output(nn.utils.rnn.pad_packed_sequence(states)[0]).log_softmax(-1), lengths


def train_step(*, model: Model, extern_data: Any, **_: Any) -> None:
    (log_probs, lengths), words = model(extern_data["data"]), extern_data["classes"]
    blank, counts = log_probs.shape[-1] - 1, words.dims[1].dyn_size
    loss = nn.functional.ctc_loss(log_probs, words.raw_tensor, lengths, counts, blank, "sum", zero_infinity=True)
    rf.get_run_ctx().mark_as_loss(loss, "ctc", custom_inv_norm_factor=words.dims[1].get_size_tensor())


def forward_step(*, model: Model, extern_data: Any, **_: Any) -> None:
    (log_probs, lengths), batch = model(extern_data["data"]), extern_data["data"].dims[0]
    dims = [batch, Dim(rf.convert_to_tensor(lengths, dims=[batch])), Dim(log_probs.shape[-1])]
    rf.get_run_ctx().mark_as_output(log_probs.transpose(0, 1), "log_probs", dims=dims)
