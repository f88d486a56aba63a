"""A training loop of one's own, from the runtime's parts. There is no engine and no config.

python examples/own_loop.py FOLDER [EPOCHS]    # run it again with more epochs, and it goes on
"""

import sys

import torch
from torch.nn.functional import cross_entropy

from returnn_runtime.batching import BatchLimits, Loader
from returnn_runtime.optim import build_optimizer
from returnn_runtime.training.checkpoints import Checkpoints
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.history import History
from returnn_runtime.training.schedule import Schedule, ScheduleOptions
from returnn_runtime.training.state import describe_optimizer, restore_optimizer

OPTIMIZER = {"class": "adam"}


def mean_loss(model, batches, optimizer=None):
    total = frames = 0
    for batch in batches:
        inputs, classes = (torch.from_numpy(batch.data[key]) for key in ("data", "classes"))
        is_frame = torch.arange(classes.shape[1]) < torch.from_numpy(batch.lengths["data"])[:, None]
        loss = cross_entropy(model.out(model.lstm(inputs)[0])[is_frame], classes[is_frame].long(), reduction="sum")
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total, frames = total + loss.item(), frames + is_frame.sum().item()
    return total / frames


def main(folder, epochs=8):
    torch.manual_seed(1)
    model = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(9, 32, batch_first=True), "out": torch.nn.Linear(32, 2)})
    optimizer = build_optimizer(OPTIMIZER, model, learning_rate=0.02)
    checkpoints, history = Checkpoints(f"{folder}/epoch"), History(f"{folder}/learning_rates")

    if done := checkpoints.recover(up_to=epochs) or 0:
        model.load_state_dict(torch.load(checkpoints.model_file(done))["model"])
        file = checkpoints.optimizer_file(done)
        restore_optimizer(optimizer, model, torch.load(file), str(file))
    history.forget_after(done)
    schedule = Schedule(ScheduleOptions(learning_rate=0.02, learning_rate_control="newbob"), history.epochs)

    limits, task = BatchLimits(batch_size=800), {"class": "Task12AXDataset"}
    with (
        Loader(task | {"num_seqs": 300}, limits) as train,
        Loader(task | {"num_seqs": 50, "fixed_random_seed": 0}, limits) as dev,
    ):
        for epoch in range(done + 1, epochs + 1):
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate_for(epoch)
            history.record(epoch, "train", {"ce": mean_loss(model, train.epoch(epoch), optimizer)})
            with torch.no_grad():
                history.record(epoch, "dev", {"ce": mean_loss(model, dev.epoch(epoch))})
            checkpoints.save(epoch, model.state_dict(), describe_optimizer(optimizer, model, OPTIMIZER))
            checkpoints.prune(KeepPolicy(keep_last_n=1, keep_best_n=2, keep=[]), history, up_to=epoch)
            print(epoch, history.epochs[epoch])


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
