"""The averaging job. What the mean is, is tested with the runtime's tool."""

import pytest

from jobs.returnn import AverageTorchCheckpointsJob, PtCheckpoint
from sisyphus import tk


@pytest.mark.parametrize("checkpoints", [[], "a.pt", tk.Path("a.pt"), {1: PtCheckpoint(tk.Path("a.pt"))}])
def test_only_a_list_of_checkpoints_is_taken(checkpoints):
    with pytest.raises(ValueError, match="must be a list of at least one"):
        AverageTorchCheckpointsJob(checkpoints=checkpoints)


def test_a_missing_checkpoint_is_named(run_tasks):
    with pytest.raises(FileNotFoundError, match=r"/gone\.pt does not exist"):
        run_tasks(AverageTorchCheckpointsJob(checkpoints=[tk.Path("/gone.pt")]))
