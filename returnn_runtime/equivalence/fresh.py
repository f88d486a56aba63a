"""The comparison with a candidate that a config builds, in a process that has loaded nothing else."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from returnn_runtime.config import Config, as_global_config, call_user, require
from returnn_runtime.equivalence.comparison import Terms, compare
from returnn_runtime.equivalence.verdict import Agreement, NotEquivalent
from returnn_runtime.tensor import Tensor, TensorDict, batch_dim
from returnn_runtime.upstream import claim_returnn_name
from returnn_runtime.workers.shipping import ship


def compare_in_new_process(reference: Any, config_file: str, terms: Terms) -> Agreement:
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "question"), Path(folder, "answer")
        search_path = list(map(os.path.abspath, sys.path))
        question.write_bytes(pickle.dumps((search_path, ship((reference, terms, _batch_size(terms))))))
        code = f"import sys, {__name__} as fresh; fresh.answer(*sys.argv[1:])"
        command = [sys.executable, "-P", "-c", code, config_file, str(question), str(answer)]
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
        if done.returncode or not answer.exists():
            raise NotEquivalent(f"The model of {config_file} cannot be built or run:\n{done.stderr[-4000:]}")
        verdict: Agreement | NotEquivalent = pickle.loads(answer.read_bytes())
    if isinstance(verdict, NotEquivalent):
        raise verdict
    return verdict


def _batch_size(terms: Terms) -> Tensor | None:
    """Unless the inputs have `batch_dim`, its size is left over from other work in this process."""
    is_used = any(isinstance(value, Tensor) and batch_dim in value.dims for value in terms.inputs.values())
    return batch_dim.dyn_size_ext if is_used else None


def answer(config_file: str, question: str, answer: str) -> None:
    """The model is built before the caller's folders join the search path, so that it must find its code itself."""
    claim_returnn_name()
    with as_global_config(Config()) as config:
        config.load([config_file])
        require(callable(get_model := config.typed_value("get_model")), "get_model", "set")
        candidate = call_user(get_model, epoch=1, step=0, device="cpu")
        search_path, shipped = pickle.loads(Path(question).read_bytes())
        sys.path += search_path
        reference, terms, batch_dim.dyn_size_ext = pickle.loads(shipped)
        _adopt_dims(terms, TensorDict(config.typed_value("extern_data", {})))
        verdict: Agreement | NotEquivalent
        try:
            verdict = compare(reference, candidate, terms)
        except NotEquivalent as difference:
            verdict = difference
    Path(answer).write_bytes(pickle.dumps(verdict))


def _adopt_dims(terms: Terms, templates: TensorDict) -> None:
    """The config's model knows its own dimensions. The inputs are found in `extern_data` by key, or else in order."""
    tensors = {key: value for key, value in terms.inputs.items() if isinstance(value, Tensor)}
    keys = tensors if tensors.keys() <= templates.data.keys() else templates.data
    for tensor, key in zip(tensors.values(), keys, strict=False):
        template = templates[key]
        require(len(template.dims) == len(tensor.dims), f'extern_data"]["{key}', f"like the input {tensor}")
        for own, configured in zip(
            (*tensor.dims, tensor.sparse_dim), (*template.dims, template.sparse_dim), strict=True
        ):
            if own and configured:
                configured.declare_same_as(own)
