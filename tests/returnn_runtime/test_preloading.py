"""Model files and `preload_from_files`; and all that is held against real RETURNN of these and of forward."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from loading_cases import FORWARDS, OUTPUTS, PRELUDE, RECORD, TRAININGS, weights, write_files
from safetensors.torch import save_file
from tiny_setup import run_here, run_oracle, scores_of, write_config

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.rehearsal.exchange import Request
from returnn_runtime.rehearsal.take import Take

pytestmark = pytest.mark.xdist_group("preloading")  # one run of RETURNN serves them all

RESUMED = ["first wins", "frozen"]
FORWARD_RUNS = {name: RECORD + changes for name, changes in (FORWARDS | OUTPUTS).items()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("files"))


@pytest.fixture
def config(setup, files):
    return lambda changes: setup(PRELUDE.format(files) + changes)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory, corpus, files, real_returnn, one_thread):
    """Every run of real RETURNN, made in one go."""
    root, prelude = tmp_path_factory.mktemp("theirs"), PRELUDE.format(files)
    folders = [write_config(root / name, corpus, prelude + text) for name, text in (TRAININGS | FORWARD_RUNS).items()]
    for name in RESUMED:
        folders.append(run_here(write_config(root / f"ours {name}", corpus, prelude + TRAININGS[name]), num_epochs=1))
    run_oracle(real_returnn, "run", *folders)
    return root


def assert_same_scores(ours, theirs):
    assert scores_of(ours) == {epoch: pytest.approx(scores, rel=1e-4) for epoch, scores in scores_of(theirs).items()}


def assert_same_parameters(ours, theirs):
    torch.testing.assert_close(torch.load(ours / "loaded.pt"), torch.load(theirs / "loaded.pt"), rtol=0, atol=0)


@pytest.mark.parametrize("name", TRAININGS)
def test_training_begins_and_goes_as_in_returnn(theirs, config, name):
    ours = run_here(config(TRAININGS[name]))
    assert_same_parameters(ours, theirs / name)
    assert_same_scores(ours, theirs / name)
    our_file, their_file = (torch.load(folder / "models/epoch.002.pt") for folder in (ours, theirs / name))
    assert list(our_file["model"]) == list(their_file["model"])
    assert ("embed.weight" in our_file["model"]) == (name != "frozen")


@pytest.mark.parametrize("name", RESUMED)
def test_either_runtime_continues_the_others_training(theirs, tmp_path, name):
    assert "Starting training at epoch 2" in (theirs / f"ours {name}/returnn.log").read_text()
    assert_same_scores(theirs / f"ours {name}", theirs / name)
    folder = shutil.copytree(theirs / name, tmp_path / "run")
    for file in folder.glob("models/epoch.002.*"):
        file.unlink()
    run_here(folder)
    assert torch.equal(*(state["out.bias"] for state in (torch.load(folder / "loaded.pt"), saved(folder, 1))))
    torch.testing.assert_close(saved(folder, 2), saved(theirs / name, 2), rtol=1e-4, atol=1e-5)


def saved(folder, epoch):
    return torch.load(folder / f"models/epoch.{epoch:03}.pt")["model"]


@pytest.mark.parametrize("name", FORWARD_RUNS)
def test_the_callback_sees_what_it_sees_in_returnn(theirs, config, name):
    folder = run_here(config(FORWARD_RUNS[name]))
    assert_same_parameters(folder, theirs / name)
    ours, expected = (pickle.loads((run / "seen.pickle").read_bytes()) for run in (folder, theirs / name))
    assert len(ours) == len(expected) > 25
    for (*facts, array), (*their_facts, their_array) in zip(ours, expected, strict=True):
        assert repr(facts) == repr(their_facts)
        np.testing.assert_array_equal(array, their_array, strict=True, err_msg=facts[1])


@pytest.mark.parametrize(
    ("entry", "error", "message"),
    [
        ('entry("out.pt", prefx="out.")', ConfigError, r'\["a"\]\["prefx"\] is not an option.*prefix'),
        ('entry("out.pt", init_for_train=True, ignore_param=[])', ConfigError, "is not an option"),
        ('entry("out.pt", init_for_train="allways")', ConfigError, 'bool or "always"'),
        ('entry("out.pt", ignore_params="bias")', ConfigError, "must be a list"),
        ('entry("out.pt", pattern="out*")', ConfigError, "selects nothing from a file"),
        ('"out.pt"', ConfigError, "must be a dict"),
        ('{"prefix": "out."}', ConfigError, r'\["filename"\] is not set'),
        ("entry(None)", ConfigError, "needs a prefix or pattern"),
        ('entry("absent.pt")', ConfigError, "absent.pt, but there is no such file"),
        ('entry("out.pt", prefix="output.")', ConfigError, "matches no parameter.*embed., conv., norm., out."),
        ('entry("out.pt", prefix="out", ignore_missing=True)', DataError, "none of the model's.*outweight"),
        ('entry("out.pt", prefix="norm.")', DataError, r"(?s)out\.pt.*\"a\".*size mismatch for norm\.weight"),
        ('entry("conv.pt")', DataError, "ignore_missing is not set: embed.weight, norm.weight"),
        ('entry("other.pt", checkpoint_key="emma")', DataError, "has no dict there. It has ema, model"),
        ('entry("bare.pt", var_name_mapping={"out.bias": "last.bias"})', DataError, "'last.bias', but .* no such"),
        ('entry("body.pt", custom_missing_load_func=lambda **_: torch.ones(3))', DataError, "(?s)load_func.*mismatch"),
    ],
)
def test_a_wrong_entry_is_named(config, entry, error, message):
    with pytest.raises(error, match=message):
        run_here(config(f'preload_from_files = {{"a": {entry}}}'), task="forward")


def test_ignore_missing_does_not_excuse_the_checkpoint(config):
    folder = config('load, preload_from_files = FILES + "body", {"a": entry("conv.pt", ignore_missing=True)}')
    with pytest.raises(DataError, match=r"body\.pt lacks .*: out.weight, out.bias\.$"):
        run_here(folder, task="forward")


def test_forward_warns_of_what_no_file_gave_and_of_idle_rules(config, caplog):
    changes = 'preload_from_files = {"a": entry("body.pt", ignore_missing=True, ignore_params=["nrom.bias"])}'
    run_here(config(changes), task="forward")
    assert "initial parameters in out.weight, out.bias." in caplog.text
    assert "is to ignore nrom.bias" in caplog.text


def test_initialize_model_takes_every_kind_of_entry_and_saves_none_that_is_frozen(config):
    changes = """
preload_from_files = {
    "a": entry("embed.safetensors", prefix="embed.", init_for_train="always"),
    "b": entry("out.pt", prefix="out."),
    "c": entry("bare.pt", init_for_train=True),
}"""
    state = torch.load(run_here(config(changes), task="initialize_model", model="new") / "new.pt")["model"]
    torch.testing.assert_close(state, weights(4, "conv.") | weights(4, "norm.") | weights(2, "out."))


def test_resuming_sets_back_nothing_that_was_trained(config, tmp_path):
    torch.save(torch.nn.BatchNorm1d(16).state_dict(), tmp_path / "norm.pt")
    changes = f"""
def get_model(**_):
    model = Model()
    model.conv = torch.nn.Sequential(model.conv, torch.nn.BatchNorm1d(16))
    return model
zeros = lambda *, name, shape, **_: torch.zeros(shape) if name == "out.bias" else None
preload_from_files = {{"a": {{"filename": "{tmp_path}/norm.pt", "prefix": "conv.1.", "init_for_train": "always"}}}}
preload_from_files["a"]["custom_missing_load_func"] = zeros
"""
    folder = run_here(run_here(config(changes), num_epochs=1))
    first = saved(folder, 1)
    assert "conv.1.weight" not in first
    assert first["conv.1.running_mean"].any()
    assert first["out.bias"].any()
    torch.testing.assert_close(torch.load(folder / "loaded.pt"), first)


def test_a_safetensors_file_needs_one_name_of_a_tied_parameter_and_all_its_bytes(config):
    folder = config("def get_model(**_):\n    model = Model()\n    model.twin = model.out\n    return model")
    save_file(weights(1), file := folder / "tied.safetensors")
    run_here(folder, task="forward", load=file)
    assert torch.equal(torch.load(folder / "loaded.pt")["twin.bias"], weights(1)["out.bias"])
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(DataError, match=r"tied\.safetensors is damaged"):
        run_here(folder, task="forward", load=file)


def test_a_check_does_without_a_file_to_come_but_not_without_its_entry(config, files):
    def checked(**entry):
        take = Take(Request(config_files=["c"], pending=["/job/lm.pt"]), "c")
        entries = {"lm": {"filename": "/job/lm.pt", **entry}, "old": {"filename": "/gone.pt", "init_for_train": True}}
        settings = {"task": "forward", "load": str(files / "whole.pt"), "preload_from_files": entries}
        take.drop_absent_checkpoints(settings)
        run_here(config(""), **settings)
        return take

    assert '"preload_from_files"] does not exist yet' in checked(prefix="out.").notes[0]
    assert checked(init_for_train=True).has_checkpoint
    for entry, message in [({"prefix": "lm."}, "matches no parameter"), ({"prefx": "out."}, "is not an option")]:
        with pytest.raises(ConfigError, match=message):
            checked(**entry)
