"""Vocabularies: the files that people bring, and clear refusals."""

import gzip
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.vocabulary import (
    BytePairEncoding,
    CharacterTargets,
    SamplingBytePairEncoding,
    SentencePieces,
    Utf8ByteTargets,
    Vocabulary,
)
from returnn_runtime.vocabulary.word_cache import WordCache

LABELS = ["UNK", "NA", "null", "ü@@", "üb@@", "er", "nan"]
IDS = Vocabulary.create_vocab_dict_from_labels(LABELS)
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank rows": lambda text: (text + "\n\n\n").encode(),
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="vocab"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def trained(**options):
    text, model = iter(["aab abb bab ba"] * 9), io.BytesIO()
    settings = {"vocab_size": 9, "hard_vocab_limit": False, "minloglevel": 2, **options}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=text, model_writer=model, **settings)
    return model.getvalue()


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("text", ["\n".join(LABELS), repr(IDS), "\n" + json.dumps(IDS, indent=1)], ids=list("ldj"))
def test_files_mean_the_same_however_they_are_saved(file, save, text):
    codes = file(save("#version: 0.2\nü b\n\ne r</w>\nN A</w>\nü \xa0"), "codes")
    vocab = BytePairEncoding(file(save(text)), codes)
    assert vocab.labels == LABELS
    assert vocab.get_seq("über NA") == [4, 5, 1]


def test_an_empty_line_among_labels_needs_num_labels(file):
    path = file("UNK\n\n \nb\n")
    with pytest.raises(DataError, match=r"line 2: .* 3 to skip .* 4 to count"):
        Vocabulary(path)
    assert Vocabulary(path, num_labels=3).labels == ["UNK", " ", "b"]
    assert Vocabulary(path, num_labels=4).labels == ["UNK", "", " ", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab", "\n", "empty"),
        ("vocab", "UNK\na \n", "line 2: 'a ' has white space"),
        ("vocab", "{'UNK': 0,\n'a': 1", "line 1"),
        ("vocab", "{'UNK': 0, 'a': 1, 'a': 2}", "no label has the id 1"),
        ("vocab", "{0: 'UNK'}", "entry 0: 'UNK'"),
        ("vocab", "{'UNK': len('')}", "plain data"),
        ("vocab", "My labels\n{'UNK': 0,\n'a': 1}\n", "line 2"),
        ("vocab.pkl", pickle.dumps({"UNK": Path("0")}), "refers to pathlib"),
        ("vocab.pkl", pickle.dumps(IDS)[:-9], "pickle"),
        ("vocab.pkl", pickle.dumps(LABELS), "expected a dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_vocabulary_file_is_named(file, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        Vocabulary(file(content, name))


@pytest.mark.parametrize(
    ("codes", "line"),
    [("", 0), ("a b\na b 17\n", 2), ("a b\nc\n", 2), ("#version: 0.3\n", 1), ("a b\n#version: 0.2\n", 2)],
)
def test_bad_bpe_codes_are_named_with_their_line(file, codes, line):
    with pytest.raises(DataError, match=f"codes, line {line}" if line else "codes: .* empty"):
        BytePairEncoding(file(repr(IDS)), file(codes, "codes"))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"class": "HuggingFaceTokenizer"}, "HuggingFaceTokenizer"),
        ({"class": "BytePairEncoding"}, "bpe_file"),
        ({"labels": None}, "vocab_file or labels"),
        ({"eos": "NA"}, "eos"),
        ({"labels": ["a"]}, "unknown_label is 'UNK'"),
        ({"bos_label": 7}, "bos_label"),
        ({"control_symbols": {"pause": "<p>"}}, "pause"),
        ({"num_labels": 3}, "3 labels"),
        ({"seq_postfix": ["NA"]}, "seq_postfix"),
        ({"class": "SamplingBytePairEncoding", "breadth_prob": 10}, "breadth_prob"),
        ({"class": "SamplingBytePairEncoding", "breadth_prob": 0.1, "word_prefix_symbol": "▁"}, "word_prefix_symbol"),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(options, name):
    with pytest.raises(ConfigError, match=name):
        Vocabulary.create_vocab(**{"vocab_file": None, "labels": LABELS, **options})


@pytest.mark.parametrize(
    ("training", "options", "name"),
    [
        ({}, {"sampling": True}, "sampling"),
        ({}, {"enable_sampling": True, "nbest_size": 1}, "nbest_size"),
        ({"bos_id": -1}, {"add_bos": True}, "add_bos"),
        ({"model_type": "char"}, {"enable_sampling": True}, "enable_sampling"),
    ],
)
def test_options_that_do_not_fit_a_sentencepiece_model_are_refused(training, options, name):
    with pytest.raises(ConfigError, match=name):
        SentencePieces(model_proto=trained(**training), **options)


def test_a_damaged_sentencepiece_model_is_named(file, tmp_path):
    for content in b"", b"<unk>\t0\n", trained()[:-9]:
        with pytest.raises(DataError, match=r"spm\.model"):
            SentencePieces(model_file=file(content, "spm.model"))
    with pytest.raises(DataError, match="no such file"):
        SentencePieces(model_file=tmp_path / "absent")


def test_a_missing_label_is_named_and_still_a_key_error():
    options = {"vocab_file": None, "labels": ["a", "b"], "unknown_label": None}
    for vocab in (
        Vocabulary(**options),
        CharacterTargets(**options),
        SamplingBytePairEncoding(breadth_prob=0, **options),
    ):
        for call in vocab.get_seq, vocab.label_to_id:
            with pytest.raises(DataError, match="'z'") as caught:
                call("z")
            assert isinstance(caught.value, KeyError)
        assert (vocab.label_to_id("z", default=5), vocab.id_to_label(-1, default=None)) == (5, None)


def test_a_long_word_that_cannot_be_spelt_ends():
    vocab = SamplingBytePairEncoding(None, 0.5, labels=["UNK", "a", "a@@", "aa@@", "aaa@@"])
    assert vocab.get_seq("a" * 3000 + "z a") == [0, 1]
    assert vocab.get_seq_labels(vocab.get_seq("a" * 3000)).replace("@@ ", "") == "a" * 3000


def test_a_pickle_needs_no_files_and_keeps_the_options(file):
    paths = file(repr(IDS)), file("ü b\n", "codes"), file(trained(), "model")
    vocabs = [
        Vocabulary(paths[0], single_whitespace_split=True),
        BytePairEncoding(paths[0], paths[1], seq_postfix=[2]),
        SamplingBytePairEncoding(paths[0], breadth_prob=0),
        SentencePieces(model_file=paths[2], add_eos=True, reverse=True),
        Utf8ByteTargets(),
    ]
    for path in paths:
        path.unlink()
    for vocab in vocabs:
        assert not vocab.is_random
        assert vocab.get_seq("über NA ab") == pickle.loads(pickle.dumps(vocab)).get_seq("über NA ab")


def test_the_cache_of_words_is_bounded():
    cache = WordCache(int, max_characters=30)
    assert [cache[str(number)] for number in range(100, 999)] == list(range(100, 999))
    assert 0 < len(cache) <= 10


def test_plain_vocabularies_import_no_library():
    script = """
import sys
from returnn_runtime.vocabulary import Vocabulary
assert Vocabulary.create_vocab_from_labels(["a", "b"]).get_seq("ba") == [1, 0]
assert not {"numpy", "sentencepiece", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
