"""CTC's searches, and the job that runs them."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from tasks import run_job

from jobs.lib.ctc_callback import CtcSearch
from jobs.lib.ctc_search import best_path, prefix_search
from jobs.lib.text_dicts import read_entries
from jobs.recognition import CtcRecognitionJob
from jobs.recognition.spelling import Speller
from jobs.returnn import ReturnnConfig
from jobs.text.label.sentencepiece.train import SentencePieceType, TrainSentencePieceJob
from returnn.tensor import Dim, Tensor, TensorDict
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter
from returnn_runtime.vocabulary import Vocabulary
from sisyphus import tk

WORDS = {"vocab_file": None, "labels": ["a", "b"], "unknown_label": None}


@pytest.mark.parametrize("seed", range(12))
def test_a_wide_beam_gives_the_sum_over_all_paths(seed):
    frames, blank = seed % 6, seed % 3
    probabilities = np.random.RandomState(seed).dirichlet([0.5] * 3, frames)
    exact = defaultdict(float)
    for path in itertools.product(range(3), repeat=frames):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        exact[labels] += math.prod(probabilities[frame, label] for frame, label in enumerate(path))
    found = prefix_search(np.log(probabilities), blank, 100)
    assert {labels: math.exp(score) for score, labels in found} == pytest.approx(exact)
    narrow = prefix_search(np.log(probabilities), blank, 2)
    assert len(narrow) == min(2, len(exact)) and narrow == sorted(narrow, reverse=True)
    assert all(math.exp(score) <= exact[labels] + 1e-12 for score, labels in narrow)


def test_the_best_path_merges_repeats_before_it_drops_blanks():
    log_probs = np.log(np.eye(3)[[0, 0, 2, 0, 1, 1, 2]] * 0.7 + 0.1)
    assert best_path(log_probs, 2) == (pytest.approx(7 * math.log(0.8)), (0, 0, 1))


def test_labels_become_words(file):
    assert Speller(WORDS, 0).text([1, 2], outputs=3) == "a b"
    assert Speller(WORDS, 0).text([1], outputs=2) == "b"
    assert Speller(WORDS | {"class": "CharacterTargets", "labels": " ab"}, None).text([0, 1, 2, 0, 0, 1], 4) == "ab a"
    assert Speller({"class": "Utf8ByteTargets"}, None).text([97, 255], 257) == "a\ufffd"
    subwords = {"bpe_file": file("a b"), "vocab_file": file("ab@@\na\n"), "unknown_label": None}
    assert Speller(subwords, None).text([0, 1, 0], 3) == "aba ab"
    model = run_job(TrainSentencePieceJob(file("ab ba"), vocab_size=7, model_type=SentencePieceType.BPE)).out_model
    pieces = {"class": "SentencePieces", "model_file": model}
    assert Speller(pieces, None).text(Vocabulary.create_vocab(**pieces).get_seq("ba ab"), 8) == "ba ab"
    with pytest.raises(ConfigError, match=r"has 2 outputs, but .* and a blank make 3"):
        Speller(WORDS, None).text([], outputs=2)


@pytest.mark.parametrize(
    ("name", "frames", "value", "error", "message"),
    [
        ("other", None, 0, ConfigError, "must mark the output 'log_probs', but marked .'other'."),
        ("log_probs", 2, 0, ConfigError, "with each sequence's length in its time Dim"),
        ("log_probs", None, np.nan, DataError, "for 'tag' has NaN"),
    ],
)
def test_outputs_that_cannot_be_searched_are_refused(name, frames, value, error, message):
    output = Tensor(name, [Dim(frames), Dim(3)], "float32", raw_tensor=np.full((2, 3), value, "float32"))
    callback = CtcSearch(filename="unused", output_name="log_probs", blank_index=None, beam_size=1)
    with pytest.raises(error, match=message):
        callback.process_seq(seq_tag="tag", outputs=TensorDict([output]))


PASS_THROUGH = """
import torch
import returnn.frontend as rf

def get_model(**_):
    return torch.nn.Identity()

def forward_step(*, extern_data, **_):
    rf.get_run_ctx().mark_as_output(extern_data["data"], "log_probs")
"""


@pytest.mark.parametrize("runtime", ["bundled", "real_returnn"])
def test_shards_are_recognized_and_merged(tmp_path, request, runtime):
    # In "faint" the best path has only blanks, but all paths to "a" together are more likely.
    shards = [{"long": np.eye(3)[[1, 2, 1, 0]] + 1e-9, "faint": np.array([[0.4, 1e-9, 0.6]] * 2)}]
    shards += [{"short": np.eye(3)[[2]] + 1e-9}] * (runtime == "bundled")
    for number, sequences in enumerate(shards):
        with SimpleHDFWriter(tmp_path / f"{number}.hdf", dim=3) as writer:
            for tag, probabilities in sequences.items():
                writer.insert_batch(np.log(probabilities, dtype="float32")[None] + 5, [len(probabilities)], [tag])
    config = {"backend": "torch", "extern_data": {"data": {"dim": 3}}, "batch_size": 99}
    job = CtcRecognitionJob(
        model_checkpoint=None,
        returnn_config=ReturnnConfig(config, python_epilog=PASS_THROUGH),
        shards=[tk.Path(f"{tmp_path}/{number}.hdf") for number in range(len(shards))],
        targets=WORDS,
        beam_size=2,
        returnn_root=None if runtime == "bundled" else tk.Path(str(request.getfixturevalue(runtime))),
    )
    expected = {"faint": "a", "long": "b b a"} | ({"short": ""} if runtime == "bundled" else {})
    assert read_entries(run_job(job).out_search_results) == expected
    assert read_entries(job.out_n_best)["faint"] == [(round(math.log(0.64), 6), "a"), (round(math.log(0.36), 6), "")]


def test_the_request_follows_a_device_in_post_config():
    config = ReturnnConfig({"backend": "torch"}, {"device": "cuda"}, python_epilog=PASS_THROUGH)
    job = CtcRecognitionJob(model_checkpoint=None, returnn_config=config, shards=[tk.Path("a.hdf")], targets=WORDS)
    assert job.rqmt["gpu"] == 1
