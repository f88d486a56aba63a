"""Several processes that train one model."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from returnn_runtime.batching import Padded
from returnn_runtime.batching.ranks import log_unread
from returnn_runtime.datasets import Context, Shard
from returnn_runtime.distributed import averaging
from returnn_runtime.distributed.options import DistributedOptions
from returnn_runtime.distributed.rendezvous import meeting
from returnn_runtime.distributed.team import Team, Walk, Wish
from returnn_runtime.errors import ConfigError, PeerFailure
from returnn_runtime.supervisor import Link

_Value = TypeVar("_Value")

_FOR_EVER = timedelta(days=365)
_POLL_SECONDS = 0.005
_LOST_CONNECTION = ("Connection closed by peer", "Connection reset by peer", "Broken pipe", "Read error", "writev")


@contextmanager
def joined(options: DistributedOptions, device: torch.device, hang_seconds: float, link: Link) -> Iterator["Ranks"]:
    """A rank that hangs may take `hang_seconds` to be ended, so the others wait that much longer for its return."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    backend = options.backend or ("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    with meeting(rank, size, options.timeout_sec + hang_seconds, link) as store:
        try:
            timeout = timedelta(seconds=options.timeout_sec)
            distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
            yield (ranks := Ranks(options, link))
            ranks.share(None)
        except RuntimeError as error:
            if isinstance(error, distributed.DistNetworkError) or any(sign in str(error) for sign in _LOST_CONNECTION):
                raise PeerFailure("Another rank has ended.") from error
            raise
    distributed.destroy_process_group()


class Ranks(Team):
    def __init__(self, options: DistributedOptions, link: Link) -> None:
        self._options, self._link = options, link
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self.description = f"<DistributedContext size={self.size} reduce_type={options.reduce_type}>"
        self.has_own_parameters = options.averages_parameters
        # On the CPU, so that agreeing on a step does not wait for a GPU.
        self._control = distributed.new_group(backend="gloo", timeout=timedelta(seconds=options.timeout_sec))
        self._patient = distributed.new_group(backend="gloo", timeout=_FOR_EVER)
        self._cpu_group = self._control if options.sync_on_cpu else None
        self._ddp: DistributedDataParallel | None = None
        self._trained: list[bool] = []

    def allow_for_drift(self) -> None:
        """For a learning rate that may follow the epoch's progress. Without their mean, each rank has its own."""
        self.has_own_parameters |= not self._options.sync_complete_frac

    def context(self, context: Context, *, is_for_training: bool) -> Context:
        """All ranks have the same batches of a dev set, and take them in turn."""
        context = replace(context, rank=Shard(self.rank, self.size) if is_for_training else Shard())
        return context.split_over_ranks() if self._options.dataset_distribution == "shard" else context

    def share(self, value: _Value) -> list[_Value]:
        self._wait_for_all()
        distributed.all_gather_object(values := [value] * self.size, value, self._patient)
        return values

    def collect(self, value: _Value) -> list[_Value]:
        self._wait_for_all()
        values = [value] * self.size if self.rank == 0 else None
        distributed.gather_object(value, values, 0, self._patient)
        return values or []

    def paced(self, batches: Iterable[Padded], walk: Walk) -> Iterator[Padded]:
        """The ranks confer before each step that needs them all, and the epoch ends there if any has run dry.

        One that is told to stop confers at once. That is safe, since no other collective lies before the next round.
        """
        period = 1
        if self._options.averages_parameters and walk.fixed_accumulation:
            period = walk.fixed_accumulation * (self._options.param_sync_step or 1)
        position, source, done = walk.position(), iter(batches), None
        batch = next(source, None)
        self._wait_for_all()  # one may have copied files, or replayed a stream
        while True:
            wish = walk.wish(anywhere=period > 1)
            if batch is None or wish.signal or not walk.steps_done or (walk.steps_done + 1) % period == 0:
                all_go_on, progress, wish = self._confer(batch, wish)
                if wish.signal or (wish and all_go_on):
                    walk.save(wish, position)
                if batch is None or not all_go_on:
                    return None if batch is None else log_unread(self.rank, done, batch)
                if self._options.sync_complete_frac:
                    batch = replace(batch, progress=progress)
            yield batch
            position, done, batch = walk.position(), batch.progress, next(source, None)

    def wrapped(self, model: torch.nn.Module) -> Any:
        if self._options.reduce_type != "grad":
            return None
        if (trained := [parameter.requires_grad for parameter in model.parameters()]) != self._trained:
            self._ddp = None
            gc.collect()  # the old one's hooks go with it
            arguments = {"init_sync": False, **self._options.options}  # each rank has its own saved state by now
            try:
                self._ddp, self._trained = DistributedDataParallel(_Step(model), **arguments), trained
            except TypeError as error:
                raise ConfigError(f'config["torch_distributed"]["options"]: {error}') from None
        return self._ddp

    def average_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        if not self._options.averages_parameters:
            averaging.average_gradients(parameters, self._control)

    def after_update(self, count: int, model: torch.nn.Module, optimizers: Iterable[torch.optim.Optimizer]) -> None:
        if self._options.averages_parameters and count % (self._options.param_sync_step or 1) == 0:
            self._average(model.parameters(), optimizers if self._options.sync_optimizer_state else ())

    def after_epoch(self, step: int, model: torch.nn.Module, optimizers: Iterable[torch.optim.Optimizer]) -> int:
        if not (self._options.averages_parameters and self._options.sync_at_epoch_end):
            return step
        self._average(model.parameters(), optimizers)
        averaging.average(model.buffers(), self._cpu_group, is_precise=True)
        return max(self.share(step))

    def adopt_first_rank_s(self, model: torch.nn.Module) -> None:
        self._wait_for_all()
        averaging.in_buckets([*model.parameters(), *model.buffers()], _from_first_rank)

    @contextmanager
    def as_first_rank(self, model: torch.nn.Module) -> Iterator[None]:
        tensors = [*(model.parameters() if self.has_own_parameters else ()), *model.buffers()]
        own = [tensor.detach().to("cpu", copy=True) for tensor in tensors] if self.rank else []
        self._wait_for_all()
        averaging.in_buckets(tensors, _from_first_rank)
        yield
        for tensor, saved in zip(tensors, own, strict=False):
            tensor.detach().copy_(saved)

    def _average(self, tensors: Iterable[torch.Tensor], optimizers: Iterable[torch.optim.Optimizer]) -> None:
        averaging.average(tensors, self._cpu_group)
        for optimizer in optimizers:
            averaging.average_optimizer(optimizer, self._control, self._cpu_group)

    def _confer(self, batch: Padded | None, wish: Wish) -> tuple[bool, float | None, Wish]:
        """Whether all have a batch, their mean progress, and what any of them wishes."""
        progress = float("nan") if batch is None or batch.progress is None else batch.progress
        votes = torch.zeros(self.size, 4, dtype=torch.float64)
        votes[self.rank] = torch.tensor([batch is not None, progress, *wish], dtype=torch.float64)
        distributed.all_reduce(votes, group=self._control)
        have, shares, signals, are_due = votes.T.tolist()
        mean = sum(shares) / self.size
        return all(have), mean if mean == mean else None, Wish(int(max(signals)), any(are_due))

    def _wait_for_all(self) -> None:
        """With a heartbeat: if one hangs, it is the one to be ended."""
        arrival = distributed.all_reduce(torch.zeros(1), group=self._patient, async_op=True)
        while not arrival.is_completed():
            self._link.beat()
            time.sleep(_POLL_SECONDS)
        arrival.wait()


class _Step(torch.nn.Module):
    """DDP sees only what runs within its `forward`, and a step may call any method of the model."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, step: Callable[[], torch.Tensor]) -> torch.Tensor:
        return step()


def _from_first_rank(flat: torch.Tensor) -> torch.Tensor:
    distributed.broadcast(flat, 0)
    return flat
