"""`custom_training_step`, against the same updates written out in plain torch."""

import contextlib
import copy

import pytest
import torch
from tiny_setup import parameters_of, run_here, scores_of

from returnn_runtime.errors import ConfigError

TWO_PARTS = """
def get_model(**_):
    return torch.nn.ModuleDict({"a": torch.nn.Linear(1, 4), "b": torch.nn.Linear(4, 1)})
optimizer, train_step, dev, num_epochs = None, None, None, 1
optimizers = {"a": {"class": "SGD", "params": "a"}, "b": {"class": "SGD", "params": "b"}}
"""


def inputs_of(extern_data):
    return extern_data["data"].raw_tensor[:, :1].float() / 12


def loss_of(model, inputs):
    return model.b(model.a(inputs).tanh()).float().square().mean()


def replayed(model, batches, accumulate=(1, 1), multipliers=(1, 1), clip=None, amp=False):
    """In turn: a lowers the loss, and b raises it."""
    sums = {part: [0] * 2 for part in "ab"}
    for step, inputs in enumerate(batches):
        for part, sign, every, multiplier in zip("ab", (1, -1), accumulate, multipliers, strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=amp):
                loss = sign * loss_of(model, inputs)
            grads = torch.autograd.grad(loss, own := list(model[part].parameters()))
            sums[part] = [old + new for old, new in zip(sums[part], grads, strict=True)]
            if (step + 1) % every == 0:
                for param, grad in zip(own, sums[part], strict=True):
                    param.data -= 0.02 / (1 + step) * multiplier * (grad.clamp(-clip, clip) if clip else grad)
                sums[part] = [0] * 2
    return model.state_dict()


def in_turn(way):
    def step(*, model, extern_data, training_state, **_):
        for name, sign in ("a", 1), ("b", -1):
            with training_state.optimize(name) as opt:
                way(opt, sign * loss_of(model, inputs_of(extern_data)), model[name])

    return step


def by_backward(opt, loss, part):
    opt.backward(loss)


def by_plain_torch(opt, loss, part):
    loss.backward()


def by_changing_gradients(opt, loss, part):
    opt.backward(loss * 4)
    for gradient in opt.gradients().values():
        gradient /= 4


SCALER = {"grad_scaler": {"device": "cpu", "growth_interval": 2}}


@pytest.mark.parametrize(
    ("way", "settings", "expectation"),
    [
        (by_backward, {}, {}),
        (by_backward, {"accum_grad_multiple_step": 2, "gradient_clip": 0.05}, {"accumulate": (2, 2), "clip": 0.05}),
        (by_backward, {"torch_amp": "bfloat16", **SCALER}, {"amp": True}),
        (by_plain_torch, {"accum_grad_multiple_step": 3}, {"accumulate": (3, 3)}),
        (
            by_changing_gradients,
            {"accum_grad_multiple_step": 2, "gradient_clip": 0.05, **SCALER},
            {"accumulate": (2, 2), "clip": 0.05},
        ),
        (
            by_plain_torch,
            {
                "optimizers": {
                    "a": {"class": "SGD", "params": ["a.weight", "a.bias"], "accum_grad_multiple_step": 3},
                    "b": {
                        "class": "SGD",
                        "params": lambda model, **_: model.b.parameters(),
                        "learning_rate_multiplier": 5,
                    },
                }
            },
            {"accumulate": (3, 1), "multipliers": (1, 5)},
        ),
    ],
)
def test_turns_equal_plain_torch(setup, way, settings, expectation):
    batches, first = [], []

    def step(*, extern_data, **keywords):
        batches.append(inputs_of(extern_data))
        in_turn(way)(extern_data=extern_data, **keywords)

    folder = run_here(
        setup(TWO_PARTS),
        custom_training_step=step,
        load_model_post_hooks=[lambda model, **_: first.append(copy.deepcopy(model))],
        dynamic_learning_rate=lambda *, learning_rate, global_train_step, **_: learning_rate / (1 + global_train_step),
        **settings,
    )
    trained = torch.load(folder / "models/epoch.001.pt")["model"]
    assert not torch.equal(trained["a.weight"], first[0].a.weight)
    torch.testing.assert_close(trained, replayed(first[0], batches, **expectation), rtol=1e-6, atol=1e-7)


def test_a_train_step_is_the_simplest_custom_step(setup):
    custom = """
        def custom_training_step(*, training_state, **kwargs):
            with training_state.optimize() as opt:
                marks(**kwargs)
                opt.backward()
        marks, train_step = train_step, None
    """
    options = {"accum_grad_multiple_step": 2, "log_grad_norm": True, "dropout": 0.1}
    ordinary, own = run_here(setup(), **options), run_here(setup(custom, "custom"), **options)
    assert (parameters_of(ordinary), scores_of(ordinary)) == (parameters_of(own), scores_of(own))


def test_scores_and_state_in_training_and_on_a_dev_set(setup, corpus):
    seen = []

    def step(*, training_state, **keywords):
        in_turn(by_backward)(training_state=training_state, **keywords)
        training_state.state["count"] = training_state.state.get("count", 0) + 1
        for part in (1, 2):
            training_state.report("thirds", torch.tensor([part, 0]), 4.5)
        seen.append(
            (training_state.is_training, training_state.epoch, training_state.step, training_state.state["count"])
        )
        assert list(training_state.optimizers) == ["a", "b"]

    dev = {"class": "HDFDataset", "files": [corpus / "dev.hdf"]}
    folder = setup(TWO_PARTS)
    for num_epochs in (1, 2):
        run_here(folder, custom_training_step=step, dev=dev, num_epochs=num_epochs, log_grad_norm=True)
    assert all(count == step + 1 for is_training, _, step, count in seen if is_training)
    assert {(is_training, epoch) for is_training, epoch, *_ in seen} == {(True, 1), (False, 1), (True, 2), (False, 2)}
    scores = scores_of(folder)[2]
    assert scores["train_loss_thirds"] == scores["dev_loss_thirds"] == pytest.approx(1 / 3)
    assert {"train_loss_a:grad_norm:p2", "train_loss_b:grad_norm:p2"} < scores.keys()


def test_the_last_dev_scores_are_computed_if_training_reports_none(setup, corpus):
    def step(*, training_state, **keywords):
        in_turn(by_backward)(training_state=training_state, **keywords)
        if not training_state.is_training:
            training_state.report("one", 1)

    settings = {"custom_training_step": step, "dev": {"class": "HDFDataset", "files": [corpus / "dev.hdf"]}}
    with pytest.raises(ZeroDivisionError):
        run_here(
            folder := setup(TWO_PARTS), epoch_start=lambda dataset_name, **_: 1 / (dataset_name != "dev"), **settings
        )
    assert scores_of(run_here(folder, **settings))[1]["dev_loss_one"] == 1


def test_the_state_may_hold_a_tensor_with_its_graph(setup, corpus):
    def step(*, model, extern_data, training_state, **_):
        training_state.state["last"] = loss_of(model, inputs_of(extern_data))
        training_state.report("last", training_state.state["last"])

    dev = {"class": "HDFDataset", "files": [corpus / "dev.hdf"]}
    assert scores_of(run_here(setup(TWO_PARTS), custom_training_step=step, dev=dev))[1]["dev_loss_last"] > 0


@pytest.mark.parametrize("settings", [{}, SCALER, SCALER | {"accum_grad_multiple_step": 2}])
def test_a_block_may_be_frozen_or_empty_or_given_up(setup, settings):
    first = []

    def step(*, model, extern_data, training_state, **_):
        first.append(copy.deepcopy(model.requires_grad_(False).state_dict()))
        model.b.requires_grad_()
        with training_state.optimize("a") as opt:
            opt.backward(loss_of(model, inputs_of(extern_data)))
        with contextlib.suppress(ZeroDivisionError), training_state.optimize("b") as opt:
            if training_state.step != 3:
                opt.backward(loss_of(model, inputs_of(extern_data)))
            opt.gradients()
            1 / (training_state.step - 1)

    trained = parameters_of(run_here(setup(TWO_PARTS), custom_training_step=step, **settings), 1)
    assert [name for name, value in first[0].items() if value.tolist() != trained[name]] == ["b.weight", "b.bias"]


def nested(*, training_state, **_):
    with training_state.optimize("a"), training_state.optimize("a"):
        pass


@pytest.mark.parametrize(
    ("step", "settings", "message"),
    [
        (lambda training_state, **_: training_state.optimize("c"), {}, r"got 'c', but the optimizers are \['a', 'b'\]"),
        (lambda training_state, **_: training_state.optimize("a").backward(), {}, "belongs inside `with"),
        (lambda training_state, **_: training_state.state.update(x=[{1}]), {}, r"state\['x'\]\[0\] is of type set"),
        (
            lambda training_state, extern_data, **_: training_state.state.update(
                {extern_data["seq_tag"].raw_tensor[0]: 1}
            ),
            {},
            "has a key of type str_",
        ),
        (nested, {}, "inside one that has some of the same parameters"),
        (in_turn(by_plain_torch), SCALER, "must call its own backward"),
        (
            nested,
            {"optimizers": {"a": {"class": "SGD", "params": "c"}}},
            r'\["a"\]\["params"\].*under \'c\'. It has a, b',
        ),
        (nested, {"optimizers": {"a": {"class": "SGD", "lr": 1}}}, r'\["a"\]\["lr"\].*learning_rate_multiplier'),
        (nested, {"optimizer": {"class": "SGD"}}, r'None where config\["optimizers"\] is set'),
        (None, {"train_step": print}, "custom_training_step.*several optimizers"),
    ],
)
def test_mistakes_are_named(setup, step, settings, message):
    with pytest.raises(ConfigError, match=message):
        run_here(setup(TWO_PARTS), custom_training_step=step, **settings)
