"""Every dataset gives the batches that real RETURNN gives, over seeded random options."""

import json

import pytest
from dataset_cases import KINDS, case
from dataset_corpus import batches_of
from tiny_setup import run_oracle

from returnn_runtime.batching import Workers

pytestmark = pytest.mark.xdist_group("datasets_against_returnn")

_STARTS_PROCESSES = ("distribute_files", "multi_proc", "postprocessing_workers")
COUNTS = {kind: 6 if kind in _STARTS_PROCESSES else 50 for kind in KINDS}


@pytest.fixture(scope="module")
def expected(real_returnn, dataset_corpus, tmp_path_factory):
    answers = tmp_path_factory.mktemp("oracle") / "answers.json"
    run_oracle(real_returnn, dataset_corpus, json.dumps(COUNTS), answers, script="dataset_oracle.py")
    return json.loads(answers.read_text())


@pytest.fixture(scope="module")
def workers():
    with Workers(3, has_lead=True) as workers:
        yield workers


@pytest.mark.parametrize("kind", KINDS)
def test_batches_equal_returnns(kind, expected, dataset_corpus, workers):
    for seed, batches in enumerate(expected[kind]):
        assert batches_of(*case(kind, seed, dataset_corpus)) == batches, seed
        if seed < 6:
            assert batches_of(*case(kind, seed, dataset_corpus), workers=workers) == batches, seed
