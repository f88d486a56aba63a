"""Training: resuming, refusing, and never saving a broken state."""

import itertools
import os
import re
import resource
import shutil
import signal

import pytest
import torch
from tiny_setup import parameters_of, run_here, scores_of, write_config

from returnn_runtime.config import get_global_config
from returnn_runtime.errors import ConfigError, DataError, TrainingError, UserError
from returnn_runtime.formats.torch_file import find_damage, load_torch_file, save_torch_file
from returnn_runtime.training.state import describe_optimizer, restore_optimizer

NOISY = """
import random
dropout, gradient_noise, accum_grad_multiple_step = 0.2, 0.001, 3
learning_rate_control, newbob_relative_error_threshold = "newbob", -0.1
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    rf.get_run_ctx().mark_as_loss(model.out.bias[0] * np.random.rand() * random.random(), "noise")
"""


class Crash(Exception):
    pass


def crash_at(at_epoch, at_dataset):
    def hook(*, epoch, dataset_name, **_):
        if (epoch, dataset_name) == (at_epoch, at_dataset):
            raise Crash

    return hook


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, corpus, one_thread):
    return run_here(write_config(tmp_path_factory.mktemp("unbroken"), corpus, NOISY))


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def assert_same_result(folder, unbroken):
    assert parameters_of(folder) == parameters_of(unbroken)
    assert scores_of(folder) == scores_of(unbroken)


@pytest.mark.parametrize("save_interval", [1, 2])
@pytest.mark.parametrize(
    ("hook", "epoch", "dataset"),
    [("epoch_end", 1, "train"), ("epoch_end", 4, "train"), ("epoch_start", 2, "dev"), ("epoch_start", 4, "dev")],
)
def test_a_resumed_run_equals_an_unbroken_one(setup, unbroken, save_interval, hook, epoch, dataset):
    folder = setup(NOISY + f"save_interval = {save_interval}")
    with pytest.raises(Crash):
        run_here(folder, **{hook: crash_at(epoch, dataset)})
    assert_same_result(run_here(folder), unbroken)


def zero_some_bytes(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 300] = bytes(300)
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["epoch.004.pt", "epoch.004.opt.pt"])
@pytest.mark.parametrize("damage", [zero_some_bytes, lambda path: os.truncate(path, 1000), os.unlink])
def test_a_damaged_last_epoch_is_trained_again(finished, unbroken, caplog, name, damage):
    damage(finished / "models" / name)
    assert_same_result(run_here(finished), unbroken)
    if (name, damage) != ("epoch.004.pt", os.unlink):
        assert "Epoch 4 is set aside" in caplog.text
        assert (finished / "models/epoch.004.pt.incomplete").exists()


@pytest.mark.parametrize(
    "settings", [{"save_interval": 2}, {"cleanup_old_models": {"keep_last_n": 1, "keep_best_n": 0}}]
)
def test_until_the_end_there_is_a_checkpoint_to_fall_back_on(setup, caplog, settings):
    settings = settings | {"num_epochs": 5}
    with pytest.raises(Crash):
        run_here(folder := setup(NOISY), epoch_start=crash_at(5, "train"), **settings)
    zero_some_bytes(folder / "models/epoch.004.pt")
    with caplog.at_level("INFO"):
        run_here(folder, **settings)
    assert f"Continuing after epoch {4 - settings.get('save_interval', 1)}" in caplog.text
    assert parameters_of(folder, 5) == parameters_of(run_here(setup(NOISY, "unbroken"), **settings), 5)


def test_a_finished_training_is_left_alone(finished):
    def times():
        return {path: path.stat().st_mtime_ns for path in [*finished.glob("models/*"), finished / "learning_rates"]}

    before = times()
    run_here(finished)
    assert times() == before


@pytest.mark.parametrize(
    "damage", [zero_some_bytes, lambda path: os.truncate(path, 700), lambda path: os.truncate(path, 0), os.unlink]
)
def test_lost_scores_are_restored(setup, unbroken, caplog, damage):
    folder = run_here(setup(NOISY), num_epochs=3)
    damage(folder / "learning_rates")
    assert_same_result(run_here(folder), unbroken)
    assert "restored from models/epoch.003.opt.pt" in caplog.text
    assert (folder / "learning_rates.incomplete").exists() == (damage is not os.unlink)


def test_newbob_resumes_without_a_learning_rate_file(setup, unbroken):
    folder = run_here(setup(NOISY + "learning_rate_file = None"), num_epochs=3)
    assert scores_of(unbroken)[4]["rate"] < scores_of(unbroken)[1]["rate"]
    assert parameters_of(run_here(folder)) == parameters_of(unbroken)


def test_a_checkpoint_from_a_second_training_stops_this_one_for_good(finished):
    other = finished / "models/epoch.005.pt"
    with pytest.raises(UserError, match="running twice") as stop:
        run_here(finished, num_epochs=5, epoch_end=lambda **_: other.write_text("theirs"))
    assert other.read_text() == "theirs"
    assert not isinstance(stop.value, DataError)  # which the supervisor would try again


def test_a_mistyped_rate_is_not_taken_for_damage(finished):
    file = finished / "learning_rates"
    file.write_text(file.read_text().removesuffix("}\n") + "5: EpochData(learningRate=0,001, error={})}")
    with pytest.raises(DataError, match=r"learning_rates, line \d+"):
        run_here(finished, num_epochs=5)


@pytest.mark.parametrize(("lost", "message"), [("models/*.opt.pt", "none to continue"), ("learning_rates", "scores")])
def test_resuming_without_optimizer_or_scores_is_refused(finished, lost, message):
    as_in_returnn = torch.load(finished / "models/epoch.004.opt.pt")
    del as_in_returnn["history"]
    torch.save(as_in_returnn, finished / "models/epoch.004.opt.pt")
    for path in finished.glob(lost):
        path.unlink()
    with pytest.raises(DataError, match=message):
        run_here(finished, num_epochs=5)
    assert len(list(finished.glob("models/epoch.00?.pt"))) == 4


@pytest.mark.parametrize("optimizer", [{"class": "sgd"}, {"class": "adamw"}])
def test_resuming_with_another_optimizer_is_refused(finished, optimizer):
    with pytest.raises(DataError, match=r"epoch\.004\.opt\.pt"):
        run_here(finished, num_epochs=5, optimizer=optimizer)


def test_optimizer_state_follows_its_parameters_when_their_order_changes(setup):
    grouped = "optimizer['param_groups_custom'] = lambda model, **_: [{'params': [*model.parameters()][::%d]}]"
    run_here(setup(grouped % 1), num_epochs=2)
    assert_same_result(run_here(setup(grouped % -1)), run_here(setup(grouped % 1, "other")))


def test_frozen_parameters_may_come_and_go_between_runs(finished, unbroken, tmp_path):
    more = """
class Model(Model):
    def __init__(self):
        super().__init__()
        self.added = torch.nn.Linear(2, 2).requires_grad_(False)
"""
    grown = shutil.copytree(finished, tmp_path / "grown")
    checkpoint = torch.load(file := grown / "models/epoch.004.pt")
    checkpoint["model"] |= torch.nn.ModuleDict({"added": torch.nn.Linear(2, 2)}).state_dict()
    torch.save(checkpoint, file)
    (grown / "returnn.config").write_text((unbroken / "returnn.config").read_text() + more)
    run_here(grown, num_epochs=5)
    shutil.copy(unbroken / "returnn.config", grown)
    assert parameters_of(run_here(grown, num_epochs=6), 6) == parameters_of(run_here(finished, num_epochs=6), 6)


def test_load_continues_another_training_and_import_takes_only_weights(setup, unbroken):
    continued = run_here(
        setup(NOISY), load=str(unbroken / "models/epoch.003"), learning_rate=scores_of(unbroken)[4]["rate"]
    )
    assert parameters_of(continued) == parameters_of(unbroken)
    imported = run_here(setup(name="b"), import_model_train_epoch1=unbroken / "models/epoch.004.pt", learning_rate=0)
    assert parameters_of(imported, 1) == parameters_of(unbroken)
    with pytest.raises(ConfigError, match="import_model_train_epoch1"):
        run_here(setup(name="c"), load=str(unbroken / "models/epoch.001.pt"))


POISON = """
plain_step = train_step
def train_step(*, model, **kwargs):
    plain_step(model=model, **kwargs)
    if rf.get_run_ctx().epoch == 2:
        rf.get_run_ctx().mark_as_loss(%s, "poison")
"""


@pytest.mark.parametrize(
    ("loss", "settings", "message"),
    [
        ("model.out.bias.sum() * torch.inf", {}, r"Epoch 2, step 8 .*poison.*w\d-\d+"),
        ("model.out.bias.sum() * torch.nan", {"stop_on_nonfinite_train_score": False}, "not saved"),
        ("(model.out.bias * 0).sqrt().sum()", {"log_grad_norm": True}, r"grad_norm.*w\d-\d+"),
        ("(model.out.bias * 0).sqrt().sum()", {}, r"Epoch 2, step 8 .*the gradient.*w\d-\d+"),
        (
            "(model.out.bias * 0).sqrt().sum()",
            {"num_allowed_consec_invalid_gradient_steps": 2},
            r"Step 10 .*3 in a row.*w\d-\d+",
        ),
    ],
)
def test_a_non_finite_state_is_never_saved(setup, loss, settings, message):
    folder = setup(POISON % loss)
    with pytest.raises(TrainingError, match=message):
        run_here(folder, **settings)
    assert sorted(os.listdir(folder / "models")) == ["epoch.001.opt.pt", "epoch.001.pt"]


def test_a_run_that_is_not_to_stop_names_the_first_batch_with_a_non_finite_score(setup, caplog):
    run_here(setup(POISON % "torch.tensor(torch.inf)"), stop_on_nonfinite_train_score=False)
    [warning] = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert re.match(r"Epoch 2, step 8 .*poison inf.*w\d-\d+", warning)


def test_state_that_an_optimizer_keeps_on_the_cpu_stays_there():
    model = torch.nn.Linear(1, 1, bias=False, device="meta")
    first, second = (torch.optim.NAdam(model.parameters()) for _ in range(2))
    model.weight.grad = torch.zeros_like(model.weight)
    first.step()
    restore_optimizer(second, model, describe_optimizer(first, model, {}), "file")
    devices = {key: value.device.type for key, value in second.state[model.weight].items()}
    assert devices == {"step": "cpu", "mu_product": "cpu", "exp_avg": "meta", "exp_avg_sq": "meta"}


def test_a_failed_write_leaves_the_earlier_state_whole(finished):
    before, limits = sorted(os.listdir(finished / "models")), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        with pytest.raises(OSError, match=r"Cannot write models/epoch\.005\.opt\.pt: File too large"):
            run_here(
                finished,
                num_epochs=5,
                epoch_end=lambda **_: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1])),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert sorted(os.listdir(finished / "models")) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("extern_data['phonemes']['dim'] = 9", r"train0\.hdf: the number of classes of 'phonemes' is 8, but .* says 9"),
        ("extern_data['phonemes']['dtype'] = 'float32'", "dtype of 'phonemes' is int32, but .* says float32"),
        ("extern_data['phonemes'] = {'dim': 8}", r"shape of 'phonemes' is \(None,\), but .* says \(None, 8\)"),
        ("extern_data['stress'] = {'dim': 8}", "no key 'stress'"),
        ("extern_data['phonemes'] = {**extern_data['data'], 'sparse_dim': Dim(8)}", "shares Dim.*time"),
        ("extern_data['phonemes']['vocab'] = {}", r'\["phonemes"\].*vocab'),
        (
            "open('cut', 'wb').write(open(dev['files'][0], 'rb').read(3000)); train['files'].append('cut')",
            "cut is truncated",
        ),
        ("max_seq_length = 1", "Epoch 1 of dataset 'train' has no sequences"),
        ("del batch_size", r'config\["batch_size"\] must be set'),
        ("optimizer = {'class': 'adamm'}", "one of: .*adamw"),
        ("optimizer['lr'] = 1", r'config\["learning_rate"\]'),
        ("optimizer['weight_decai'] = 1", "weight_decai"),
        ("cleanup_old_models = {'keep_last': 1}", "keep_last_n"),
        ("def get_model(epoch, step, device): pass", r"\*\*kwargs"),
        ("def train_step(**_): pass", "mark_as_loss"),
        ("torch_amp = 'int8'", "torch_amp"),
        ("torch_amp, grad_scaler = 'float16', {'init_skale': 1}", "grad_scaler.*init_skale"),
        ("torch_compile = {'mood': 1}", "torch_compile.*mood"),
        ("start_epoch = 3", "start_epoch.*at most 1"),
        ("task = 'search'", "but is 'search'"),
    ],
)
def test_mistakes_are_named_before_anything_is_trained(setup, changes, message):
    folder = setup(changes)
    with pytest.raises((ConfigError, DataError), match=message):
        run_here(folder)
    assert not (folder / "learning_rates").exists()


def test_initialize_model_saves_what_a_training_begins_with(setup):
    folder = run_here(setup(), task="initialize_model", model="initial")
    initial = {name: value.tolist() for name, value in torch.load(folder / "initial.pt")["model"].items()}
    assert initial == parameters_of(run_here(folder, num_epochs=1, learning_rate=0), 1)


def test_the_cleanup_task(finished):
    run_here(finished, task="cleanup_old_models", cleanup_old_models={"keep": [1], "keep_last_n": 1, "keep_best_n": 0})
    assert sorted(os.listdir(finished / "models")) == ["epoch.001.pt", "epoch.004.opt.pt", "epoch.004.pt"]


def test_hooks_are_called_in_order_and_see_the_config(setup):
    calls = []

    def hook(name):
        return lambda **given: calls.append((name, given.get("dataset_name"), get_global_config().int("max_seqs", 0)))

    hooks = {name: hook(name) for name in ("startup_callback", "epoch_start", "epoch_end")}
    run_here(setup(), num_epochs=1, load_model_post_hooks=[hook("loaded")], **hooks)
    around = [(name, dataset, 10) for dataset in ("train", "dev") for name in ("epoch_start", "epoch_end")]
    assert calls == [("startup_callback", None, 10), ("loaded", None, 10), *around]


def test_a_function_of_the_config_as_the_task(setup):
    folder = run_here(setup("def prepare(): os.mkdir('prepared')"), task="config:prepare")
    assert {path.name for path in run_here(folder, task="nop").iterdir()} == {"prepared", "returnn.config"}


def test_zeroed_bytes_are_found_wherever_they_matter(tmp_path):
    content = {"empty": torch.zeros(0), "full": torch.arange(9.0)}
    save_torch_file(path := tmp_path / "a.pt", content)
    whole = path.read_bytes()
    assert find_damage(path) is None
    for start, size in itertools.product(range(0, len(whole), 3), (4, 12, 40)):
        path.write_bytes(whole[:start] + bytes(len(whole[start : start + size])) + whole[start + size :])
        if not find_damage(path):
            torch.testing.assert_close(load_torch_file(path), content)


def test_groups_of_one_s_own_can_read_the_blacklist():
    from returnn.torch.updater import wrap_user_blacklist_wd_modules

    assert wrap_user_blacklist_wd_modules(["torch.nn.Conv1d", torch.nn.LSTM]) == (torch.nn.Conv1d, torch.nn.LSTM)
