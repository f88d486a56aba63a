"""Configs whose model is an `rf.Module`: beside real RETURNN, and with the engine's other features."""

import shutil

import numpy as np
import pytest
import torch
from tiny_setup import parameters_of, run_here, run_oracle, scores_of, write_config

from returnn_runtime.errors import ConfigError, DataError

RF_MODEL = """
from returnn.frontend.encoder.conformer import ConformerEncoder

train = {"class": "HDFDataset", "files": train["files"][:2], "partition_epoch": 2}
cache_size, batch_size, max_seqs, num_epochs = "0", 200, 15, 2
letter_dim, time_dim = extern_data["data"]["sparse_dim"], extern_data["data"]["dims"][1]

class Model(rf.Module):
    def __init__(self):
        self.embed = rf.Embedding(letter_dim, Dim(6, name="embedding"))
        options = dict.fromkeys(["dropout", "att_dropout", "input_dropout"], 0.0) | {"conv_kernel_size": 3}
        self.encoder = ConformerEncoder(self.embed.out_dim, 8, num_layers=1, input_layer=None, **options)
        self.out = rf.Linear(self.encoder.out_dim, Dim(8, name="classes"))
        self.embed.weight.weight_decay = 0.5
        self.encoder.layers[0].ffn1.linear_ff.weight.trainable = False
        rf.register_parametrization(self.out, "weight", rf.tanh)

    def __call__(self, letters):
        return self.out(self.encoder(self.embed(letters), in_spatial_dim=time_dim)[0])

def train_step(*, model, extern_data, **_):
    phonemes = extern_data["phonemes"]
    lengths = {"input_spatial_dim": time_dim, "targets_spatial_dim": phonemes.dims[1]}
    loss = rf.ctc_loss(logits=model(extern_data["data"]), targets=phonemes, blank_index=0, **lengths)
    loss.mark_as_loss("ctc", custom_inv_norm_factor=phonemes.dims[1].get_size_tensor(), use_normalized_loss=True)

def forward_step(*, model, extern_data, **_):
    model(extern_data["data"]).mark_as_output("best", shape=[batch_dim, time_dim, model.out.out_dim])

def is_decayed(*, rf_module, full_param_name, **_):
    return False if isinstance(rf_module, rf.BatchNorm) and full_param_name == "gamma" else None

optimizer = {"class": "sgd", "momentum": 0.9, "weight_decay": 0.3, "weight_decay_custom_include_check": is_decayed}
optimizer["weight_decay_modules_blacklist"] = ["rf.Embedding", rf.LayerNorm]
"""
FORWARD = 'task = "forward"\nload = {!r}'
pytestmark = pytest.mark.xdist_group("rf training")


@pytest.fixture(scope="module")
def first_epoch(tmp_path_factory, corpus, one_thread):
    return run_here(write_config(tmp_path_factory.mktemp("first"), corpus, RF_MODEL), num_epochs=1)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, corpus, one_thread):
    return run_here(write_config(tmp_path_factory.mktemp("unbroken"), corpus, RF_MODEL))


def test_scores_and_checkpoints_are_returnns(tmp_path, corpus, real_returnn, first_epoch, unbroken):
    def assert_same_scores(run):
        assert scores_of(run) == {epoch: pytest.approx(scores, rel=1e-4) for epoch, scores in scores_of(theirs).items()}

    theirs, continued = (
        write_config(tmp_path / "theirs", corpus, RF_MODEL),
        shutil.copytree(first_epoch, tmp_path / "on"),
    )
    forward = RF_MODEL + FORWARD.format(str(theirs / "models/epoch.002.pt"))
    run_oracle(real_returnn, "run", theirs, continued, write_config(tmp_path / "their forward", corpus, forward))
    assert_same_scores(unbroken)
    assert_same_scores(continued)
    assert "Starting training at epoch 2" in (continued / "returnn.log").read_text()
    assert list(parameters_of(unbroken, 2)) == list(parameters_of(theirs, 2))

    run_here(write_config(tmp_path / "our forward", corpus, forward))
    outputs, expected = (np.load(tmp_path / f"{whose} forward/outputs.npz") for whose in ("our", "their"))
    assert list(outputs) == list(expected)
    for key in expected:
        np.testing.assert_allclose(outputs[key], expected[key], atol=1e-5)


def test_a_resumed_training_equals_an_unbroken_one(tmp_path, first_epoch, unbroken):
    resumed = run_here(shutil.copytree(first_epoch, tmp_path / "resumed"))
    assert parameters_of(resumed, 2) == parameters_of(unbroken, 2)
    changed = {name for name, value in parameters_of(resumed, 2).items() if value != parameters_of(resumed, 1)[name]}
    assert "encoder.layers.0.conv_block.norm.running_mean" in changed
    assert "encoder.layers.0.ffn1.linear_ff.weight" not in changed


def test_the_users_functions_get_the_rf_module(setup):
    given = {}

    def noting(name):
        return lambda *, model, **_: given.update({name: type(model).__name__})

    def groups(*, model, rf_model, **_):
        noting("groups")(model=rf_model)
        return [{"params": list(model.parameters())}]

    hooks = {"epoch_start": noting("start"), "load_model_post_hooks": [noting("loaded")]}
    run_here(setup(RF_MODEL), num_epochs=1, optimizer={"class": "sgd", "param_groups_custom": groups}, **hooks)
    assert given == dict.fromkeys(["loaded", "groups", "start"], "Model")


def test_a_preloaded_part_that_is_not_trained_follows_the_dtype(setup, first_epoch):
    entry = {
        "filename": str(first_epoch / "models/epoch.001.pt"),
        "init_for_train": "always",
        "ignore_params": ["out.bias"],
        "ignore_missing": True,
    }
    models = []
    hooks = [lambda *, model, **_: models.append(model)]
    settings = {"preload_from_files": {"base": entry}, "default_float_dtype": "float64", "load_model_post_hooks": hooks}
    run_here(setup(RF_MODEL), num_epochs=1, **settings)
    assert {parameter.dtype for parameter in models[0].parameters()} == {"float64"}
    assert models[0].embed.weight.raw_tensor.tolist() == parameters_of(first_epoch, 1)["embed.weight"]


def test_a_checkpoint_may_lack_only_what_is_non_critical(setup, first_epoch):
    grown = """
def get_model(**_):
    model = Model()
    model.out.extra = rf.Parameter([letter_dim], non_critical_for_restore=is_optional)
    return model
"""
    folder = setup(RF_MODEL + grown + FORWARD.format(str(first_epoch / "models/epoch.001.pt")))
    with pytest.raises(DataError, match=r"lacks these parameters.*out\.extra"):
        run_here(folder, is_optional=False)
    assert len(np.load(run_here(folder, is_optional=True) / "outputs.npz")) == 2 * 25


def test_a_misspelt_module_in_the_blacklist_is_an_error(setup):
    optimizer = {"class": torch.optim.SGD, "weight_decay": 0.1, "weight_decay_modules_blacklist": ["rf.Embeding"]}
    with pytest.raises(ConfigError, match="Embeding"):
        run_here(setup(RF_MODEL), optimizer=optimizer)
