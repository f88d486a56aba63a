"""Exported models, run by onnxruntime."""

import numpy as np
import onnxruntime
import pytest
import torch

from jobs.returnn import PtCheckpoint, ReturnnConfig, TorchOnnxExportJob
from returnn_runtime.config import Config, as_global_config
from returnn_runtime.errors import ConfigError
from returnn_runtime.modules.bridge import for_engine
from returnn_runtime.onnx_export.export import export
from sisyphus import tk

PLAIN = """
import torch
import returnn.frontend as rf
from returnn.tensor import Dim, Tensor, batch_dim

features, classes, time, half = Dim(5), Dim(3), Dim(None, name="time"), Dim(None, name="time")
extern_data = {
    "data": {"dims": [batch_dim, time, features], "dtype": "float32", "feature_dim": features},
    "labels": {"dim": 3, "sparse": True, "available_for_inference": False},
}
model_outputs = {"scores": {"dims": [batch_dim, half, classes], "dtype": "float32"}}
get_model = lambda **_: torch.nn.Conv1d(5, 3, 2, stride=2)
def forward_step(*, model, extern_data, **_):
    half.dyn_size_ext = rf.convert_to_tensor(time.dyn_size // 2, dims=[batch_dim])
    scores = model(extern_data["data"].raw_tensor.transpose(1, 2)).transpose(1, 2)
    rf.get_run_ctx().mark_as_output(finish(scores), "scores")
finish = lambda scores: scores
"""
CONFORMER = """
from returnn.frontend.encoder.conformer import ConformerEncoder, ConformerConvSubsample
behavior_version, model_outputs = 24, None
def get_model(**_):
    front = ConformerConvSubsample(features, out_dims=[Dim(2)], filter_sizes=[(3, 3)], strides=[(2, 1)])
    return ConformerEncoder(features, Dim(8), input_layer=front, num_layers=1, num_heads=2, conv_kernel_size=4)
def forward_step(*, model, extern_data, **_):
    encoded, frames = model(extern_data["data"], in_spatial_dim=time)
    rf.log_softmax(encoded, axis=model.out_dim).mark_as_output("scores", shape=[batch_dim, frames, model.out_dim])
"""
FEED = {"data": np.random.default_rng(0).random((4, 31, 5), np.float32), "data:size1": np.int32([31, 20, 9, 30])}


def prepared(folder, code):
    (folder / "returnn.config").write_text(PLAIN + code)
    config = Config()
    config.load([str(folder / "returnn.config")])
    with as_global_config(config):
        model = for_engine(config.typed_value("get_model")())
    torch.save({"model": model.state_dict(), "epoch": 1, "step": 1}, folder / "model.pt")
    return config, model


def exported(folder, code, **names):
    with as_global_config(prepared(folder, code)[0]) as config:
        export(config, folder / "model.pt", folder / "model.onnx", **names)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def test_the_job(tmp_path, run_tasks):
    _, model = prepared(tmp_path, "")
    job = TorchOnnxExportJob(
        returnn_config=ReturnnConfig({}, python_epilog=PLAIN),
        checkpoint=PtCheckpoint(tk.Path(str(tmp_path / "model.pt"))),
        output_names=["scores:size1", "scores"],
    )
    run_tasks(job)
    session = onnxruntime.InferenceSession(job.out_onnx_model.get_path())
    assert [each.name for each in session.get_inputs()] == ["data", "data:size1"]
    lengths, scores = session.run(None, FEED)
    assert lengths.tolist() == [15, 10, 4, 15]
    np.testing.assert_allclose(scores, model(torch.from_numpy(FEED["data"]).mT).mT.detach(), atol=1e-5)


def test_an_rf_conformer_gives_a_sequence_the_same_alone_and_in_a_batch(tmp_path):
    session = exported(tmp_path, CONFORMER)
    scores, lengths = session.run(None, FEED)
    assert lengths.tolist() == [16, 10, 5, 15]
    alone, _ = session.run(None, {"data": FEED["data"][2:3, :9], "data:size1": np.int32([9])})
    np.testing.assert_allclose(alone[0], scores[2, :5], atol=1e-4)


def test_a_time_dimension_of_one_size_needs_no_lengths(tmp_path):
    code = """
time.dyn_size_ext, model_outputs = Tensor("size", [], "int32"), None
get_model = lambda **_: rf.Linear(features, classes)
def forward_step(*, model, extern_data, **_):
    (model(extern_data["data"]) * 0 + rf.cast(time.get_size_tensor(), "float32")).mark_as_output("sizes")
"""
    [sizes] = exported(tmp_path, code).run(None, {"data": FEED["data"]})
    np.testing.assert_array_equal(sizes, np.full((4, 31, 3), 31))


def test_a_config_for_mini_returnn_exports_by_itself(tmp_path):
    code = """
del forward_step
def export(*, model, args, f):
    torch.onnx.export(model, torch.zeros(1, 5, 8), f, input_names=["x"], dynamo=False)
"""
    assert exported(tmp_path, code).run(None, {"x": np.zeros((1, 5, 8), np.float32)})[0].shape == (1, 3, 4)


@pytest.mark.parametrize(
    ("code", "names", "message"),
    [
        ("finish = lambda scores: scores / int(scores.shape[1])", {}, "On other lengths, .* 'scores' differs"),
        ("finish = lambda scores: scores.reshape(len(scores), -1, 3)", {}, "On other lengths, .* has the shape"),
        ("", {"input_names": ["labels"]}, r"has 'labels', but the inputs are \['data', 'data:size1'\]"),
    ],
)
def test_a_wrong_export_leaves_no_file(tmp_path, code, names, message):
    with pytest.raises(ConfigError, match=message):
        exported(tmp_path, code, **names)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.pt", "returnn.config"]
