"""Connectionist temporal classification: its loss, its best path, and reading labels off a path."""

from __future__ import annotations

from typing import Any

from returnn_runtime.frontend.arguments import result_dim
from returnn_runtime.frontend.arithmetic import cumsum
from returnn_runtime.frontend.constants import ones_like
from returnn_runtime.frontend.control import assert_
from returnn_runtime.frontend.convert import cast
from returnn_runtime.frontend.criteria import as_rows
from returnn_runtime.frontend.devices import copy_to_device
from returnn_runtime.frontend.packing import masked_select
from returnn_runtime.frontend.reductions import reduce_argmax, reduce_sum
from returnn_runtime.frontend.scattering import scatter
from returnn_runtime.frontend.slicing import shift_right
from returnn_runtime.lazy import F, torch
from returnn_runtime.tensor import Dim, Tensor, wrap
from returnn_runtime.tensor.axes import joined

__all__ = ["ctc_best_path", "ctc_durations_from_path", "ctc_greedy_decode", "ctc_loss"]

_IMPOSSIBLE = -1e30
"""The score of a state that no path reaches. With -inf, its gradient would be NaN."""


class _Alignments:
    """The arguments of the loss as raw tensors with one batch axis, and the sum or maximum over their paths."""

    def __init__(self, logits: Tensor, is_normalized: bool, targets: Tensor, frames: Dim, labels: Dim) -> None:
        if logits.feature_dim is None:
            raise ValueError(f"CTC needs the classes as the feature_dim of the logits, but {logits} has none.")
        self.classes = logits.feature_dim
        if (targets.dim or 0) > self.classes.extent:
            raise ValueError(f"The targets {targets} have more classes than the logits {logits}.")
        self.batch = joined(tuple(logits.remaining_dims([frames, self.classes])), targets.remaining_dims(labels))
        self.batch_shape = [dim.extent for dim in self.batch]
        scores = as_rows(logits, self.batch, frames, self.classes)
        scores = scores if is_normalized else scores.log_softmax(-1)
        self.log_probs = scores.to(torch.promote_types(scores.dtype, torch.float32)).transpose(0, 1)
        self.targets = as_rows(targets, self.batch, labels)
        self.frames, self.labels = (as_rows(dim.get_size_tensor(), self.batch) for dim in (frames, labels))

    def emissions(self, blank: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The label of each state, with blanks around the targets, and each frame's score for it."""
        states = self.targets.new_full((len(self.targets), 2 * self.targets.shape[1] + 1), blank, dtype=torch.int64)
        states[:, 1::2] = self.targets.clamp(0, self.classes.extent - 1)
        return states, self.log_probs.gather(2, states.expand(len(self.log_probs), -1, -1))

    def total(self, states: torch.Tensor, emissions: torch.Tensor, *, label_loop: bool, best_only: bool) -> Any:
        def join(scores: torch.Tensor) -> torch.Tensor:
            return scores.max(0).values if best_only else scores.logsumexp(0)

        places = torch.arange(states.shape[1], device=states.device)
        is_label = (places % 2 == 1).expand_as(states)
        may_skip = is_label & (states != states.roll(2, 1)) if label_loop else is_label
        is_allowed = torch.stack([~is_label | label_loop, torch.ones_like(is_label), may_skip])
        frames, last = self.frames.to(states.device)[:, None], 2 * self.labels.to(states.device).long()[:, None]
        scores = torch.where(places == 0, 0.0, _IMPOSSIBLE).to(emissions.dtype).expand_as(states)
        for frame, emitted in enumerate(emissions):
            shifted = F.pad(scores, [2, 0], value=_IMPOSSIBLE)
            arriving = torch.stack([scores, shifted[:, 1:-1], shifted[:, :-2]]).where(is_allowed, _IMPOSSIBLE)
            scores = torch.where(frame < frames, join(arriving) + emitted.clamp_min(_IMPOSSIBLE), scores)
        return join(F.pad(scores, [1, 0], value=_IMPOSSIBLE).gather(1, torch.cat([last, last + 1], 1)).T)


def ctc_loss(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    max_approx: bool = False,
    use_native_op: bool | None = None,
    label_loop: bool = True,
) -> Tensor:
    """The loss of each sequence, which is 0 where the targets do not fit into the frames.

    With `max_approx` only the best path counts. Without `label_loop` each label takes exactly one frame.
    """
    paths = _Alignments(logits, logits_normalized, targets, input_spatial_dim, targets_spatial_dim)
    if label_loop and not max_approx:
        losses = F.ctc_loss(
            paths.log_probs, paths.targets, paths.frames, paths.labels, blank_index, "none", zero_infinity=True
        )
    else:
        total = paths.total(*paths.emissions(blank_index), label_loop=label_loop, best_only=max_approx)
        losses = torch.where(total > _IMPOSSIBLE / 2, -total, 0)
    return wrap(losses.reshape(paths.batch_shape), paths.batch)


def ctc_best_path(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    label_loop: bool = True,
) -> Tensor:
    """The likeliest alignment of `targets`, with time as the first axis."""
    with torch.inference_mode(False), torch.enable_grad():
        paths = _Alignments(
            logits.holding(logits.raw.detach().clone()),
            logits_normalized,
            targets,
            input_spatial_dim,
            targets_spatial_dim,
        )
        states, emissions = paths.emissions(blank_index)
        total = paths.total(states, emissions.requires_grad_(), label_loop=label_loop, best_only=True)
        (is_on_path,) = torch.autograd.grad(total.sum(), emissions)  # the gradient of a maximum marks its path
    path = states.gather(1, is_on_path.argmax(2).T).T.int()
    return wrap(path.reshape(len(path), *paths.batch_shape), (input_spatial_dim, *paths.batch), paths.classes)


def _begins_label(path: Tensor, frames: Dim, blank_index: int) -> Tensor:
    return (path != blank_index) & (path != shift_right(path, axis=frames, pad_value=blank_index))  # type: ignore[no-any-return]


def ctc_greedy_decode(
    logits: Tensor,
    *,
    in_spatial_dim: Dim,
    blank_index: int,
    out_spatial_dim: Dim | None = None,
    target_dim: Dim | None = None,
    wb_target_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """The best class of each frame, without repetitions and blanks."""
    if (classes := wb_target_dim or logits.feature_dim) is None:
        raise ValueError(f"rf.ctc_greedy_decode needs `wb_target_dim`, as {logits} has no feature_dim.")
    if target_dim is not None and target_dim.dimension != blank_index:
        raise ValueError(f"For labels of {target_dim}, the blank must come after them, but is {blank_index}.")
    path = cast(reduce_argmax(logits, axis=classes), "int32")
    is_new = _begins_label(path, in_spatial_dim, blank_index)
    labels, out_dim = masked_select(path, mask=is_new, dims=[in_spatial_dim], out_dim=out_spatial_dim)
    labels.sparse_dim = target_dim or classes
    return labels, out_dim


def ctc_durations_from_path(
    *,
    path: Tensor,
    path_spatial_dim: Dim,
    blank_index: int,
    targets_spatial_dim: Dim | None = None,
    out_spatial_dim: Dim | None = None,
    check_dims: bool = True,
    stop_on_failed_check: bool = True,
) -> tuple[Tensor, Dim]:
    """The frames that the path spends before the first label, on it, before the second, and so on."""
    is_new = cast(_begins_label(path, path_spatial_dim, blank_index).copy_masked(False), "int32")
    counts = copy_to_device(cast(reduce_sum(is_new, axis=path_spatial_dim), "int32"), "cpu")
    labels = result_dim(targets_spatial_dim, Dim(counts, name="labels"))
    out_dim = result_dim(out_spatial_dim, labels * 2 + 1)
    if check_dims:
        fits = (labels.get_size_tensor() == counts) & (out_dim.get_size_tensor() == 2 * counts + 1)
        assert_(
            fits, f"The path has other numbers of labels than {labels} and {out_dim} say.", stop=stop_on_failed_check
        )
    states = (2 * cumsum(is_new, spatial_dim=path_spatial_dim) - cast(path != blank_index, "int32")).copy_masked(0)
    frames = ones_like(states).copy_masked(0)
    return scatter(frames, indices=states, indices_dim=path_spatial_dim, out_dim=out_dim), out_dim
