"""The same ids as RETURNN, over seeded random texts, vocabularies and options."""

import io
import os
import pickle
import random
from collections import Counter
from itertools import pairwise

import pytest
import sentencepiece
from vocabulary_audio_oracle import ask, encode

from returnn_runtime.upstream import COMPAT_ROOT
from returnn_runtime.vocabulary import SentencePieces, Vocabulary

LETTERS = "aaabbcdeä語"
RARE_WORDS = [
    "$",
    "$number",
    "{",
    "}",
    "{a",
    "}b",
    "NA",
    "null",
    "x",
    "axyb",
    "a@@",
    "a+b",
    "##",
    "<noise>",
    "a<noise>b",
]


def sentences(rng, count, rare=0.15):
    def word():
        return rng.choice(RARE_WORDS) if rng.random() < rare else "".join(rng.choices(LETTERS, k=rng.randint(1, 8)))

    return ["".join(word() + rng.choice([" ", " ", "  ", "\t"]) for _ in range(rng.randrange(9))) for _ in range(count)]


def write_labels(rng, path, labels):
    labels = list(dict.fromkeys(labels))
    rng.shuffle(labels)
    labels.sort(key=lambda label: label.startswith("{"))  # a file that starts so is a dict
    ids = {label: index for index, label in enumerate(labels)} | {"a synonym": 1, "ü synonym": 2}
    path = path.with_suffix(rng.choice([".lines", ".dict", ".pkl"]))
    contents = {".lines": "\n".join(labels).encode(), ".dict": repr(ids).encode(), ".pkl": pickle.dumps(ids)}
    path.write_bytes(contents[path.suffix])
    return str(path)


def learn_merges(rng, version):
    words = [
        [*w, "</w>"] if version == "0.1" else [*w[:-1], w[-1] + "</w>"] for w in " ".join(sentences(rng, 30, 0)).split()
    ]
    merges = []
    for _ in range(50):
        word = rng.choice([word for word in words if len(word) > 1])
        at = rng.randrange(len(word) - 1)
        merges.append((word[at], word[at + 1]))
        word[at : at + 2] = [word[at] + word[at + 1]]
    return merges


def random_options(rng, path):
    stems = sorted({word[: rng.randint(1, 4)] for word in " ".join(sentences(rng, 30)).split()})
    kind = rng.choice(["Vocabulary", "CharacterTargets", "BytePairEncoding", "SamplingBytePairEncoding"])
    options, labels = {"class": kind, "unknown_label": rng.choice(["UNK", 0])}, [*stems, " ", "a b"]
    if kind == "Vocabulary":
        options["single_whitespace_split"] = rng.random() < 0.5
    elif kind == "BytePairEncoding":
        version = rng.choice(["0.1", "0.2"])
        merges = learn_merges(rng, version)
        header = [f"#version: {version}"] if version == "0.2" or rng.random() < 0.5 else []
        path.write_text("\n".join(header + [" ".join(pair) for pair in merges]) + "\n", encoding="utf-8")
        pieces = [*LETTERS, *(left + right.removesuffix("</w>") for left, right in merges)]
        labels = [piece + end for piece in pieces for end in ("", "@@") if rng.random() < 0.7] + RARE_WORDS[:5]
        options["bpe_file"] = str(path)
        del options["class"]
    elif kind == "SamplingBytePairEncoding":
        option, symbol = rng.choice([(None, "@@"), (None, "@@"), *SUBWORD_MARKS])
        forms = ["{}", symbol + "{}" if option == "word_prefix_symbol" else "{}" + symbol]
        labels = [form.format(stem) for stem in [*LETTERS, *stems, ""] for form in forms if rng.random() < 0.8]
        labels = [label for label in labels if label]
        options |= {"breadth_prob": rng.choice([0, 0.01, 0.3, 0.7, 1]), **({option: symbol} if option else {})}
    symbols = {"eos_label": "</s>", "bos_label": 3, "control_symbols": {"one": 1, "two": "<s>"}}
    path.with_suffix(".symbols").write_text(repr(symbols))
    extras = {
        "seq_postfix": [0, 2],
        "bos_label": "<s>",
        "pad_label": rng.choice([-1, 2]),
        "control_symbols": {"one": "</s>"},
        "user_defined_symbols": {"mine": 4},
        "special_symbols_via_file": str(path.with_suffix(".symbols")),
    }
    options |= {name: value for name, value in extras.items() if rng.random() < 0.4}
    return {**options, "vocab_file": write_labels(rng, path, [*labels, "UNK", "<s>", "</s>"])}


SUBWORD_MARKS = [("label_postfix_merge_symbol", "+"), ("word_prefix_symbol", "▁"), ("word_prefix_symbol", "##")]
MODELS = {
    "unigram": {"user_defined_symbols": "<noise>", "control_symbols": "<ctl>", "pad_id": 3},
    "unigram with bytes": {"byte_fallback": True, "vocab_size": 330},
    "unigram across words": {"split_by_whitespace": False, "add_dummy_prefix": False},
    "bpe": {"model_type": "bpe", "user_defined_symbols": "<noise>,<n,ab"},
    "bpe with bytes": {"model_type": "bpe", "byte_fallback": True, "vocab_size": 330},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, options in MODELS.items():
        text = iter(sentences(random.Random(0), 300, rare=0))
        settings = {"vocab_size": 70, "minloglevel": 2, "num_threads": 1, **options}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=text, model_writer=(out := io.BytesIO()), **settings)
        (folder / name).write_bytes(out.getvalue())
    return {name: str(folder / name) for name in MODELS}


def piece_questions(models, samplings):
    rng = random.Random(1)
    for model in models.values():
        for sampling in samplings:
            options = {name: rng.random() < 0.4 for name in ("add_bos", "add_eos", "reverse")}
            options |= {"class": "SentencePieces", "model_file": model, "control_symbols": {"end": "</s>"}, **sampling}
            yield "encode", options, rng.randrange(2**31), sentences(rng, 25)


SAMPLINGS = [{"enable_sampling": True, **more} for more in [{}, {"alpha": 0.7}, {"alpha": 0.3, "nbest_size": 5}]]


def assert_same(questions, answers):
    for (_, *arguments), expected in zip(questions, answers, strict=True):
        assert encode(*arguments) == expected, arguments[0]


def test_all_that_a_vocabulary_tells_equals_returnns(real_returnn, tmp_path, models):
    rng = random.Random(0)
    cases = [random_options(rng, tmp_path / str(number)) for number in range(160)]
    cases += [{"class": "Utf8ByteTargets"}, {"class": "Utf8ByteTargets", "seq_postfix": [0], "eos_label": 0}]
    cases += [{"labels": list(map(chr, range(256)))}, {"labels": list(" abc@"), "unknown_label": "@"}]
    cases += [{"labels": ["a", "ab", "?", "a"], "unknown_label": "?", "eos_label": "a"}]
    questions = [("encode", options, rng.randrange(2**32), sentences(rng, 30)) for options in cases]
    questions += piece_questions(models, [{}, {"alpha": 0.5}])
    assert_same(questions, ask(questions, tmp_path, real_returnn))


def test_sampled_pieces_equal_returnns_under_a_sentencepiece_that_can_be_seeded(real_returnn, tmp_path, models):
    questions = list(piece_questions(models, SAMPLINGS))
    version, *answers = ask([("sentencepiece_version",), *questions], tmp_path, real_returnn)
    if version not in ("0.2.0", "0.2.1"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the oracle needs sentencepiece 0.2.1 beside RETURNN")
    assert_same(questions, answers)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sampling", SAMPLINGS[1:], ids=["all", "best"])
def test_sampled_pieces_are_distributed_as_the_installed_librarys(models, model, sampling):
    vocab, draws = SentencePieces(model_file=models[model], **sampling), 3000
    longest = sorted((label for label in vocab.labels if "<" not in label), key=len)[-2:]
    text = " xy".join(longest).replace("▁", " ")
    ours = Counter(tuple(vocab.get_seq(text)) for _ in range(draws))
    theirs = Counter(tuple(vocab.sp.encode(text)) for _ in range(draws))
    assert len(ours) > 2
    for ids in ours | theirs:  # the library's draws cannot be fixed: six standard deviations
        assert abs(ours[ids] - theirs[ids]) <= 6 * (ours[ids] + theirs[ids]) ** 0.5, ids


def test_a_seed_replays_here_in_a_copy_and_in_a_fresh_process(tmp_path, models):
    labels = [stem + end for stem in [*LETTERS, *map("".join, pairwise(LETTERS))] for end in ("", "@@")]
    subwords = {
        "class": "SamplingBytePairEncoding",
        "vocab_file": None,
        "labels": ["UNK", *labels],
        "breadth_prob": 0.5,
    }
    questions = [("encode", subwords, 7, sentences(random.Random(2), 25)), *piece_questions(models, SAMPLINGS)]
    for (_, options, seed, texts), fresh in zip(questions, ask(questions, tmp_path, COMPAT_ROOT), strict=True):
        vocab, other = Vocabulary.create_vocab(**options), Vocabulary.create_vocab(**options)
        assert vocab.is_random
        vocab.set_random_seed(seed + 1)
        assert list(map(vocab.get_seq, texts)) != fresh["ids"]
        vocab.set_random_seed(seed)
        start = list(map(vocab.get_seq, texts[:10]))
        other.set_random_seed(seed + 2)
        other.get_seq(texts[0])
        for going_on in pickle.loads(pickle.dumps(vocab)), vocab:
            assert start + list(map(going_on.get_seq, texts[10:])) == fresh["ids"]
