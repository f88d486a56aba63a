"""Runs two models on the same inputs and draws, and holds their outputs and gradients against each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from returnn_runtime.equivalence.draws import Draws
from returnn_runtime.equivalence.mapping import Names, counterpart, mapped_values
from returnn_runtime.equivalence.subject import Call, Run, Subject
from returnn_runtime.equivalence.values import Leaf, Pair, leaves
from returnn_runtime.equivalence.verdict import Agreement, NotEquivalent
from returnn_runtime.tensor import Tensor
from returnn_runtime.training.seeding import generator_states, restore_generators


@dataclass(frozen=True, kw_only=True)
class Terms:
    inputs: Mapping[str, Any]
    mapping: Names
    call_reference: Call | None
    call_candidate: Call | None
    train: bool
    gradients: bool
    rtol: float
    atol: float
    seed: int


def compare(reference: Any, candidate: Any, terms: Terms) -> Agreement:
    theirs, ours = Subject(reference, terms.call_reference), Subject(candidate, terms.call_candidate)
    states = generator_states(cpu := torch.device("cpu"))
    try:
        with theirs.lent(train=terms.train), ours.lent(train=terms.train), torch.set_grad_enabled(terms.gradients):
            return _Comparison(theirs, ours, terms).conclude()
    finally:
        restore_generators(states, cpu)


class _Comparison:
    def __init__(self, reference: Subject, candidate: Subject, terms: Terms) -> None:
        self._reference, self._candidate, self._terms = reference, candidate, terms
        self._masks = [leaf.mask.flatten(1) for leaf in leaves(terms.inputs) if leaf.mask is not None]
        self._values = mapped_values(reference, candidate, terms.mapping)
        candidate.assign(self._values)
        self._theirs = reference.run(terms.inputs, Draws(reference.locate), terms.seed)
        replay = Draws(candidate.locate, self._theirs.draws, any_order=reference.uses_rf or candidate.uses_rf)
        self._ours = candidate.run(terms.inputs, replay, terms.seed)

    def conclude(self) -> Agreement:
        self._ours.draws.require_all_used()
        for generator, number in self._theirs.next_numbers.items():
            if number != self._ours.next_numbers[generator]:
                raise NotEquivalent(f"The two models draw different amounts from {generator}.")
        outputs = self._outputs()
        return Agreement(
            parameters=len(self._values),
            outputs=len(outputs),
            gradients=self._gradients(outputs) if self._terms.gradients else 0,
            draws=len(self._ours.draws.made),
            difference=max(pair.difference for pair in outputs),
        )

    def _outputs(self) -> list[Pair]:
        theirs, ours = self._theirs.outputs, self._ours.outputs
        if len(theirs) != len(ours):  # an rf module returns the new time dimension, where torch's may not
            theirs, ours = ([leaf for leaf in side if not leaf.is_sizes] for side in (theirs, ours))
        if len(theirs) != len(ours) or not ours:
            raise NotEquivalent(
                f"The reference returns {len(theirs)} tensors, and the candidate {len(ours)}. "
                "Choose those to compare with call_reference and call_candidate."
            )
        pairs = []
        for expected, found in zip(theirs, ours, strict=True):
            if not (pair := Pair.of(expected, found, self._masks)):
                shapes = f"{tuple(found.raw.shape)}, but the reference's {tuple(expected.raw.shape)}"
                raise self._traced(f"The candidate's output{found.path} has the shape {shapes}.")
            if not pair.is_close(self._terms.rtol, self._terms.atol):
                raise self._traced(f"The output{found.path} differs by up to {pair.difference:.3g}.")
            pairs.append(pair)
        return pairs

    def _traced(self, message: str) -> NotEquivalent:
        """With the first module whose output differs. One without a counterpart of its shape cannot be judged."""
        expected, calls, agreeing = defaultdict[str, list[Leaf]](list), Counter[str](), ""
        for path, leaf in self._theirs.seen:
            expected[path].append(leaf)
        for path, leaf in self._ours.seen:
            other, calls[path] = counterpart(path, self._terms.mapping), calls[path] + 1
            for pair in filter(
                None, (Pair.of(each, leaf, self._masks) for each in expected[other][calls[path] - 1 :][:1])
            ):
                if path and not pair.is_close(self._terms.rtol, self._terms.atol):
                    culprit = f"{path} ({type(self._candidate.modules[path]).__name__}), by up to {pair.difference:.3g}"
                    return NotEquivalent(f"{message} The first module that differs is {culprit}.{agreeing}", path)
                agreeing = f" The last that agrees is {path}." if path else agreeing
        return NotEquivalent(
            f"{message} No module with a counterpart differs, so see the model's own code.{agreeing}", ""
        )

    def _gradients(self, outputs: Sequence[Pair]) -> int:
        """Of a random sum of the outputs. The candidate's are taken back through the mapping to the reference's."""
        floats = [pair for pair in outputs if pair.reference.is_floating_point()]
        weights = [torch.randn_like(pair.reference) for pair in floats]
        originals = {name: raw for name, raw in self._reference.tensors.items() if raw.requires_grad}
        own = {name: raw for name in self._values if (raw := self._candidate.tensors[name]).requires_grad}
        if thawed := [name for name in own if not self._values[name].requires_grad]:
            raise NotEquivalent(f"The candidate trains {thawed[0]}, and the reference does not.")
        with self._theirs.draws:
            theirs = _backward([pair.reference for pair in floats], weights, originals | _inputs(self._theirs))
        with self._ours.draws:
            ours = _backward([pair.candidate for pair in floats], weights, own | _inputs(self._ours))
        ours |= _backward([self._values[name] for name in own], [ours[name] for name in own], originals)
        largest = max((float(grad.abs().max()) for grad in theirs.values() if grad.numel()), default=0)
        # A fault spoils the gradients of all that comes before it, so the last module is nearest to it.
        turns = {path: turn for turn, (path, _) in enumerate(self._theirs.seen) if path}
        for name in sorted(theirs, key=lambda name: -turns.get(name.rpartition(".")[0], -1)):
            mask = next(leaves(self._terms.inputs[name.removeprefix(_INPUT)])).mask if _INPUT in name else None
            pair = Pair.of(Leaf(name, theirs[name], mask), Leaf(name, ours[name]), ())
            assert pair
            scale = float(pair.reference.abs().max()) if pair.reference.numel() else 0
            if not pair.is_close(0, self._terms.rtol * scale + self._terms.atol * min(1, largest) + 1e-6 * largest):
                raise NotEquivalent(
                    f"The outputs agree, but the gradient of {name} differs by up to {pair.difference:.3g}, where "
                    f"the reference's reaches {scale:.3g}. The fault lies there, or between there and the output.",
                    self._own_path(name.rpartition(".")[0]),
                )
        return len(theirs)

    def _own_path(self, path: str) -> str | None:
        return next((own for own in self._candidate.modules if counterpart(own, self._terms.mapping) == path), None)


_INPUT = "the input "


def _inputs(run: Run) -> dict[str, torch.Tensor]:
    raws = {_INPUT + key: value.raw if isinstance(value, Tensor) else value for key, value in run.inputs.items()}
    return {key: raw for key, raw in raws.items() if isinstance(raw, torch.Tensor) and raw.requires_grad}


def _backward(
    outputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], sources: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """Through `backward`, which unlike `autograd.grad` suits reentrant checkpointing. Each `grad` is put back."""
    earlier = [source.grad for source in sources.values()]
    for source in sources.values():
        source.grad = None
    try:
        if linked := [(out, weight.to(out)) for out, weight in zip(outputs, weights, strict=True) if out.requires_grad]:
            torch.autograd.backward(*map(list, zip(*linked, strict=True)))  # type: ignore[arg-type]
        return {
            name: torch.zeros_like(raw) if raw.grad is None else raw.grad.to_dense() for name, raw in sources.items()
        }
    finally:
        for source, grad in zip(sources.values(), earlier, strict=True):
            source.grad = grad
