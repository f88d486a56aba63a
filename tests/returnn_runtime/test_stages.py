"""`get_epoch_config`."""

import pytest
import torch
from tiny_setup import parameters_of, run_here, scores_of

from returnn_runtime.config import get_global_config
from returnn_runtime.errors import ConfigError


def test_stages_equal_runs_with_edited_configs(setup, corpus):
    early = {"train": {"class": "HDFDataset", "files": [corpus / "train0.hdf"]}, "max_seqs": 3, "gradient_clip": 0.1}
    early |= {"optimizer": {"class": "adamw", "weight_decay": 0.5, "epsilon": 1e-6}, "accum_grad_multiple_step": 2}
    staged = run_here(setup(), get_epoch_config=lambda *, epoch, **_: early if epoch <= 2 else None)
    by_hand = run_here(run_here(setup(name="by hand"), num_epochs=2, **early))
    assert (parameters_of(staged), scores_of(staged)) == (parameters_of(by_hand), scores_of(by_hand))
    assert parameters_of(staged) != parameters_of(run_here(setup(name="plain")))


def test_an_optimizer_keeps_the_state_that_belongs_to_no_parameter(setup):
    changes = """
        class Counting(torch.optim.SGD):
            def step(self):
                self.state["count"] = self.state.get("count", 0) + 1
                self.param_groups[0]["count"] = self.param_groups[0].get("count", 0) + 1
        def get_epoch_config(*, epoch, **_):
            return {"optimizer": {"class": Counting, "momentum": epoch / 10}}
    """
    saved = torch.load(run_here(setup(changes), num_epochs=2) / "models/epoch.002.opt.pt")
    [group] = saved["optimizer"]["param_groups"]
    assert (saved["optimizer"]["state"]["count"], group["count"], group["momentum"]) == (
        saved["step"],
        saved["step"],
        0.2,
    )


def test_a_stage_s_rate_is_where_the_control_goes_on_from(setup):
    stages = {2: {"learning_rate": 0.004}}
    folder = run_here(setup(), get_epoch_config=lambda *, epoch, **_: stages.get(epoch))
    assert [scores["rate"] for scores in scores_of(folder).values()] == [0.02, 0.004, 0.004, 0.004]


def test_the_config_s_own_keys_change_for_steps_and_for_workers(setup):
    seen = set()
    changes = """
        letter = 1
        def set_first(seq, **_):
            seq["data"].raw_tensor[0] = letter
            return seq
        train = {"class": "PostprocessingDataset", "dataset": train, "map_seq": set_first}
        def get_epoch_config(*, epoch, **_):
            return {"letter": 5} if epoch == 2 else {}
        plain_step = train_step
        def train_step(*, extern_data, **kwargs):
            plain_step(extern_data=extern_data, **kwargs)
            note(rf.get_run_ctx().epoch, letter, *extern_data["data"].raw_tensor[:, 0].unique().tolist())
    """

    def note(*facts):
        seen.add((*facts, get_global_config().int("letter", 0)))

    run_here(setup(changes), note=note, num_epochs=3, dev=None, torch_dataloader_opts={})
    assert seen == {(1, 1, 1, 1), (2, 5, 5, 5), (3, 1, 1, 1)}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"batch_sise": 1}, "'batch_sise' for epoch 4, which is no option"),
        ({"num_epochs": 9}, "'num_epochs' for epoch 4, which cannot change"),
        ({"batch_size": "big"}, r'for epoch 4: config\["batch_size"\]'),
        ([1], "must return a dict"),
    ],
)
def test_a_mistake_in_a_late_stage_is_named_at_the_start(setup, overrides, message):
    folder = setup()
    with pytest.raises(ConfigError, match=message):
        run_here(folder, get_epoch_config=lambda *, epoch, **_: overrides if epoch == 4 else None)
    assert not (folder / "models").exists()
