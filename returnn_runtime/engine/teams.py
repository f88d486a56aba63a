"""Whether a training runs alone or as one of several ranks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from returnn_runtime.config import read_options, require
from returnn_runtime.config.process import ProcessOptions
from returnn_runtime.distributed.options import DistributedOptions
from returnn_runtime.distributed.team import Team
from returnn_runtime.engine.model import select_device
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.engine.options import RunOptions
from returnn_runtime.errors import ConfigError
from returnn_runtime.log import as_rank
from returnn_runtime.supervisor import Link


def distributed_options(settings: Mapping[str, Any]) -> DistributedOptions | None:
    values = read_options(RunOptions, settings).torch_distributed
    return (
        None
        if values is None
        else DistributedOptions.read(values, read_options(ModelOptions, settings).behavior_version)
    )


@contextmanager
def team_for(settings: Mapping[str, Any], link: Link) -> Iterator[Team]:
    if (options := distributed_options(settings)) is None:
        is_one_of_several = "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE") != "1"
        require(
            not is_one_of_several, "torch_distributed", "set, such as to {}, since torchrun has started several ranks"
        )
        yield Team()
        return
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise ConfigError(
            'config["torch_distributed"] is set, but this process is no rank. Start it with '
            "`python -m returnn_runtime.launch --processes N CONFIG`, or add ++torch_distributed None."
        )
    from returnn_runtime.distributed.ranks import joined  # with DDP, which a single process need not load

    device = select_device(read_options(ModelOptions, settings).device)
    hang_seconds = read_options(ProcessOptions, settings).hang_timeout_seconds or 0
    with joined(options, device, hang_seconds, link) as ranks, as_rank(ranks.rank):
        if settings.get("dynamic_learning_rate") or settings.get("get_epoch_config"):
            ranks.allow_for_drift()
        yield ranks
