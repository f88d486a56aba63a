"""The entry point."""

import os
from collections.abc import Mapping
from typing import Any

from returnn_runtime.equivalence.comparison import Terms, compare
from returnn_runtime.equivalence.fresh import compare_in_new_process
from returnn_runtime.equivalence.mapping import Names
from returnn_runtime.equivalence.subject import Call
from returnn_runtime.equivalence.verdict import Agreement
from returnn_runtime.tensor import TensorDict


def verify_equivalence(
    reference: Any,
    candidate: Any,
    inputs: Any,
    *,
    mapping: Names | None = None,
    call_reference: Call | None = None,
    call_candidate: Call | None = None,
    train: bool = True,
    gradients: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    seed: int = 0,
) -> Agreement:
    """Raise `NotEquivalent` unless both models give the same unpadded outputs and gradients. Neither is changed.

    :param reference: a `torch.nn.Module` or an `rf.Module`.
    :param candidate: the same, which runs with the reference's parameters and random draws. Or the path of a config,
        whose `get_model` builds it in a new process.
    :param inputs: a tensor, or a list or dict of tensors and `Dim`s. A torch module gets raw tensors and lengths.
    :param mapping: for a name of the candidate's modules or parameters, the reference's if that differs. For a
        parameter, also a function of the reference's tensors by name.
    :param call_reference: `call(model, inputs)`, in place of passing the inputs to the model. They come as a dict.
    :param train: whether dropout and the like are on.
    """
    if isinstance(inputs, TensorDict):
        inputs = inputs.data
    if not isinstance(inputs, Mapping):
        inputs = {
            str(index): each for index, each in enumerate(inputs if isinstance(inputs, tuple | list) else [inputs])
        }
    terms = Terms(
        inputs=inputs,
        mapping=mapping or {},
        call_reference=call_reference,
        call_candidate=call_candidate,
        train=train,
        gradients=gradients,
        rtol=rtol,
        atol=atol,
        seed=seed,
    )
    if isinstance(candidate, str | os.PathLike):
        return compare_in_new_process(reference, os.fspath(candidate), terms)
    return compare(reference, candidate, terms)
