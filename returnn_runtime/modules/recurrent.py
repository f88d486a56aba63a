"""LSTMs, over a sequence or for one step."""

import math
from collections.abc import Sequence
from typing import Any

from returnn_runtime import frontend as rf
from returnn_runtime.frontend import State
from returnn_runtime.lazy import F, torch
from returnn_runtime.modules.base import Module, trains
from returnn_runtime.modules.init import Glorot
from returnn_runtime.modules.layout import with_last
from returnn_runtime.modules.parameter import Parameter
from returnn_runtime.tensor import Dim, Tensor, single_step_dim, wrap
from returnn_runtime.tensor.axes import align, axis_of, replaced
from returnn_runtime.tensor.raw import is_tracing
from returnn_runtime.upstream import known_as


@known_as("returnn.frontend.rec")
class LstmState(State):
    def __init__(self, *args: Any, h: Tensor | None = None, c: Tensor | None = None) -> None:
        super().__init__(*args or [{"h": h, "c": c}])


@known_as("returnn.frontend.rec")
class LSTM(Module):
    """The weights are [4 * out_dim, ...], with the gates in torch's order. An output has time first."""

    def __init__(self, in_dim: Dim, out_dim: Dim, *, with_bias: bool = True) -> None:
        self.in_dim, self.out_dim = in_dim, out_dim
        gates = 4 * out_dim
        self.ff_weight = Parameter([gates, rf.dim_match_priority_when_needed(in_dim, gates)], initial=Glorot())
        self.rec_weight = Parameter([gates, out_dim], initial=Glorot())
        self.bias = Parameter([gates], initial=0.0) if with_bias else None

    def default_initial_state(self, *, batch_dims: Sequence[Dim]) -> LstmState:
        h, c = (rf.zeros([*batch_dims, self.out_dim], feature_dim=self.out_dim) for _ in range(2))
        return LstmState(h=h, c=c)

    def __call__(self, source: Tensor, *, state: State, spatial_dim: Dim) -> tuple[Tensor, LstmState]:
        """The state that comes back is that after each sequence's last frame."""
        if state.get("h") is None or state.get("c") is None:
            raise ValueError(f"{self!r} needs a state with h and c, such as its default_initial_state, not {state}.")
        x, batch = with_last(source, self.in_dim)
        if is_sequence := spatial_dim != single_step_dim:
            axis = axis_of(batch, spatial_dim)
            x, batch = x.movedim(axis, 0), replaced(batch, axis)
        dims = (*batch, self.out_dim)
        h, c = (align(part.raw, part.dims, dims, unbroadcast=True) for part in (state.h, state.c))
        if is_sequence:
            sizes = spatial_dim.get_size_tensor()
            raw, h, c = self._over_sequence(x, align(sizes.raw, sizes.dims, batch).expand(h.shape[:-1]), h, c, dims)
        else:
            raw, h, c = self._one_step(x, h, c, dims)
        out = wrap(raw, (spatial_dim, *dims) if is_sequence else dims, None, self.out_dim)
        return out, LstmState(h=wrap(h, dims, None, self.out_dim), c=wrap(c, dims, None, self.out_dim))

    def _torch_weights(self) -> list[Any]:
        bias = self.bias
        biases = [] if bias is None else [bias.raw, torch.zeros_like(bias.raw)]
        return [self.ff_weight.raw, self.rec_weight.raw, *biases]

    def _one_step(self, x: Any, h: Any, c: Any, dims: tuple[Dim, ...]) -> tuple[Any, Any, Any]:
        shape = h.shape
        x, h, c = (part.reshape(-1, part.shape[-1]) for part in (x, h, c))
        h, c = (part.reshape(shape) for part in torch.lstm_cell(x, (h, c), *self._torch_weights()))
        return h, h, c

    def _over_sequence(self, x: Any, sizes: Any, h: Any, c: Any, dims: tuple[Dim, ...]) -> tuple[Any, Any, Any]:
        rnn, shape, length, count = torch.nn.utils.rnn, h.shape, x.shape[0], math.prod(h.shape[:-1])
        if not length:
            return h.new_zeros(0, *shape), h, c
        # Torch refuses empty sequences. They take one step, whose state is dropped.
        x, lengths = x.reshape(length, count, -1), sizes.reshape(count).clamp(1)
        packed: Any = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        before = [part.reshape(1, count, -1).index_select(1, packed.sorted_indices) for part in (h, c)]
        weights, has_bias = self._torch_weights(), self.bias is not None
        needs_backward = torch.is_grad_enabled()  # which cuDNN calls training
        options = has_bias, 1, 0.0, needs_backward, False  # one layer, no dropout, one direction
        raw, *after = torch.lstm(packed.data, packed.batch_sizes, before, weights, *options)
        raw, _ = rnn.pad_packed_sequence(packed._replace(data=raw), total_length=None if is_tracing() else length)
        has_frames = (sizes > 0).unsqueeze(-1).to(h.device, non_blocking=True)
        h, c = (
            torch.where(has_frames, new.index_select(1, packed.unsorted_indices).reshape(shape), old)
            for new, old in zip(after, (h, c), strict=True)
        )
        return raw.reshape(length, *shape), h, c


@known_as("returnn.frontend.rec")
class ZoneoutLSTM(LSTM):
    """In training, each unit keeps its last value with the given chance (Krueger et al., 2016).

    `parts_order` is that of the input, forget and output gates and of the candidate, which is c, j or g.
    """

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        *,
        with_bias: bool = True,
        zoneout_factor_cell: float = 0.0,
        zoneout_factor_output: float = 0.0,
        use_zoneout_output: bool = True,
        forget_bias: float = 0.0,
        parts_order: str = "ifco",
    ) -> None:
        super().__init__(in_dim, out_dim, with_bias=with_bias)
        self.zoneout_factor_cell, self.zoneout_factor_output = zoneout_factor_cell, zoneout_factor_output
        self.use_zoneout_output, self.forget_bias = use_zoneout_output, forget_bias
        self.parts_order = parts_order.translate(str.maketrans("cg", "jj"))
        self.dropout_broadcast = rf.dropout_broadcast_default()
        if sorted(self.parts_order) != sorted("ifjo"):
            raise ValueError(f'parts_order must be the letters of "ifco" in some order, but is {parts_order!r}.')

    def _one_step(self, x: Any, h: Any, c: Any, dims: tuple[Dim, ...]) -> tuple[Any, Any, Any]:
        return self._cell(self._projected(x), self.rec_weight.raw, h, c, dims)

    def _over_sequence(self, x: Any, sizes: Any, h: Any, c: Any, dims: tuple[Dim, ...]) -> tuple[Any, Any, Any]:
        outputs, sizes = [], sizes.unsqueeze(-1).to(h.device, non_blocking=True)
        for time, frame in enumerate(self._projected(x).unbind()):
            output, *after = self._cell(frame, self.rec_weight.raw, h, c, dims)
            h, c = (torch.where(time < sizes, new, old) for new, old in zip(after, (h, c), strict=True))
            outputs.append(output)
        return torch.stack(outputs) if outputs else h.new_zeros(0, *h.shape), h, c

    def _projected(self, x: Any) -> Any:
        bias = self.bias
        return F.linear(x, self.ff_weight.raw, None if bias is None else bias.raw)

    def _cell(self, projected: Any, weight: Any, h: Any, c: Any, dims: tuple[Dim, ...]) -> tuple[Any, Any, Any]:
        gates = dict(zip(self.parts_order, (projected + F.linear(h, weight)).chunk(4, -1), strict=True))
        cell = (gates["f"] + self.forget_bias).sigmoid() * c + gates["i"].sigmoid() * gates["j"].tanh()
        output = gates["o"].sigmoid() * cell.tanh()
        c = self._zoned_out(c, cell, self.zoneout_factor_cell, dims)
        h = self._zoned_out(h, output, self.zoneout_factor_output, dims)
        return h if self.use_zoneout_output else output, h, c

    def _zoned_out(self, old: Any, new: Any, factor: float, dims: tuple[Dim, ...]) -> Any:
        if not factor:
            return new
        change = new - old
        if trains(ZoneoutLSTM.__call__):
            change = rf.dropout(wrap(change, dims), factor, axis=self.dropout_broadcast and self.out_dim).raw
        return old + (1 - factor) * change
