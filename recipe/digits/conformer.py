"""A small Conformer with SpecAugment, in the RETURNN frontend. `sweep.py` trains it."""

from typing import Any

import returnn.frontend as rf
from returnn.frontend.audio import specaugment
from returnn.frontend.encoder.conformer import ConformerEncoder
from returnn.tensor import Dim, Tensor, TensorDict


class Model(rf.Module):
    """`masked` is the most frames, and the most features, that one of SpecAugment's masks covers."""

    def __init__(self, *, features: int, labels: int, width: int, layers: int, masked: int, **_: Any):
        super().__init__()
        self.features, self.masked, self.blank = Dim(features, name="features"), masked, labels
        hidden = Dim(width, name="hidden")
        self.subsampling = rf.Conv1d(self.features, hidden, filter_size=7, strides=3, padding="same")
        self.encoder = ConformerEncoder(hidden, hidden, num_layers=layers, input_layer=None, conv_kernel_size=9)
        self.output = rf.Linear(hidden, Dim(labels + 1, name="outputs"))

    def __call__(self, audio: Tensor) -> tuple[Tensor, Dim]:
        """Logits, and their time dimension."""
        _, time, features = audio.dims
        x, _ = rf.replace_dim(audio, in_dim=features, out_dim=self.features)
        x = specaugment(
            x,
            spatial_dim=time,
            feature_dim=self.features,
            max_consecutive_spatial_dims=self.masked,
            max_consecutive_feature_dims=self.masked,
            steps=(0, 200, 10_000),  # a word lasts some 40 frames, so the last stage would hide most of it
        )
        x, time = self.subsampling(x, in_spatial_dim=time)
        x, time = self.encoder(rf.relu(x), in_spatial_dim=time)
        return self.output(x), time


def train_step(*, model: Model, extern_data: TensorDict, **_: Any) -> None:
    (logits, time), targets = model(extern_data["data"]), extern_data["classes"]
    loss = rf.ctc_loss(
        logits=logits,
        targets=targets,
        input_spatial_dim=time,
        targets_spatial_dim=targets.dims[1],
        blank_index=model.blank,
    )
    loss.mark_as_loss("ctc", custom_inv_norm_factor=targets.dims[1].get_size_tensor(), use_normalized_loss=True)


def forward_step(*, model: Model, extern_data: TensorDict, **_: Any) -> None:
    logits, time = model(audio := extern_data["data"])
    log_probs = rf.log_softmax(logits, axis=model.output.out_dim)
    log_probs.mark_as_output("log_probs", shape=[audio.dims[0], time, model.output.out_dim])
