"""What two ranks must have in common, where nothing would fail by itself if they did not."""

import pytest
import torch
from ranks import TORCHRUN, finish, start
from tiny_setup import SUPPORT, scores_of, write_config

from returnn_runtime.upstream import COMPAT_ROOT

pytestmark = pytest.mark.xdist_group("ranks agree")

SHORT = """
train = {"class": "HDFDataset", "files": train["files"][:1], "seq_ordering": "random"}
optimizer, num_epochs, torch_distributed = {"class": "SGD"}, 1, {}
def epoch_end(*, model, epoch, **_):
    torch.save(model.state_dict(), f"rank {os.environ['RANK']} epoch {epoch}")
"""
APART = 'torch_distributed = {"reduce_type": "param", "param_sync_step": 100}\n'
CHANGES = {
    "switched": APART + 'if os.path.exists("learning_rates"): torch_distributed, num_epochs = {}, 2',
    "imported": """
import_model_train_epoch1 = "../switched/models/epoch.001.pt"
preload_from_files = {"new": {"filename": None, "prefix": "new", "init_for_train": True}}
def get_model(**_):
    model = Model()
    model.new = torch.nn.Parameter(torch.tensor(np.random.default_rng().random(3)), requires_grad=False)
    return model
""",
    "masked": APART
    + """
torch_distributed["sync_at_epoch_end"] = True
def get_model(**_):
    model = Model()
    model.register_buffer("mask", torch.full([2], torch.finfo(torch.float32).min))
    model.register_buffer("is_masked", torch.tensor([True, False]))
    return model
""",
    "other dev": 'dev = dev | {"seq_ordering": "random", "random_seed_offset": int(os.environ["RANK"])}',
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, corpus):
    """The last one fails, and ends the launch."""
    root = tmp_path_factory.mktemp("ranks agree")
    folders = [write_config(root / name, corpus, SHORT + changes) for name, changes in CHANGES.items()]
    finish(start(root, *TORCHRUN, SUPPORT / "rank_runs.py", folders[0], *folders, PYTHONPATH=COMPAT_ROOT), root, 1)
    return root


def models_of(folder, epoch):
    return [torch.load(folder / f"rank {rank} epoch {epoch}") for rank in range(2)]


def test_ranks_that_go_over_to_averaging_gradients_share_one_model(runs):
    assert (runs / "switched/models/epoch.002.pt").exists()
    torch.testing.assert_close(*models_of(runs / "switched", 2), rtol=0, atol=0)


def test_what_an_imported_checkpoint_lacks_is_the_same_on_all_ranks(runs):
    torch.testing.assert_close(*models_of(runs / "imported", 1), rtol=0, atol=0)


def test_averaging_leaves_constant_buffers_as_they_are(runs):
    saved = torch.load(runs / "masked/models/epoch.001.pt")["model"]
    assert saved["mask"].tolist() == [torch.finfo(torch.float32).min] * 2
    assert saved["is_masked"].tolist() == [True, False]


def test_a_dev_set_that_differs_by_rank_gets_no_score(runs):
    assert "different batches of the dataset 'dev'" in (runs / "printed").read_text()
    assert "dev_loss_ctc" not in scores_of(runs / "other dev")[1]
