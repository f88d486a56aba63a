"""Small OggZips, text corpora and lexica, and options for their order."""

import gzip
import io
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import soundfile

WORDS = ["a", "ab", "Ba", "cab", "NA", "null", "ä", "語", "it's", "a-b", "abba", "[noise]", "<unk>"]
ORDERINGS = ["default", "reverse", "sorted", "sorted_reverse", "random", "laplace:.4", "laplace:3", "sort_bin_shuffle"]
SUBWORDS = {
    "class": "SamplingBytePairEncoding",
    "vocab_file": None,
    "labels": ["UNK", *(stem + end for stem in ["a", "b", "c", "ab", "ba", "bb", "cab"] for end in ("", "@@"))],
    "breadth_prob": 0.5,
}


def some(rng, options, share=0.3):
    return {name: value for name, value in options.items() if rng.random() < share}


def sentence(rng, words=WORDS):
    return " ".join(rng.choices(words, k=rng.randint(1, 6)))


def order_options(rng):
    cut = rng.choice([{}, {"partition_epoch": 3}, {"repeat_epoch": 2}, {"_num_shards": 2, "_shard_index": 1}])
    seeds = some(rng, {"fixed_random_seed": 5, "random_seed_offset": 11})
    return {"seq_ordering": rng.choice(ORDERINGS), **cut, **seeds}


def write(path, content):
    raw = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(raw, 1) if path.suffix == ".gz" else raw)
    return str(path)


def recording(seed=0, samples=800, rate=8000, channels=1, kind="WAV", subtype=None):
    audio = np.random.RandomState(seed).uniform(-0.4, 0.4, (samples, channels))
    soundfile.write(file := io.BytesIO(), audio, rate, subtype, format=kind)
    return file.getvalue()


def write_zip(path, members, method=zipfile.ZIP_STORED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return str(path)


def bliss_corpus(lines):
    segments = [
        f'<recording name="r{number}"><segment name="s"><orth>\n {escape(line)} </orth></segment></recording>\n'
        for number, line in enumerate(lines)
    ]
    body = f'<subcorpus name="x">{"".join(segments)}</subcorpus>'
    return f'<?xml version="1.0" encoding="utf-8"?>\n<corpus name="c">{body}</corpus>\n'


def bliss_lexicon(words):
    """`words` has the pronunciations of each."""
    symbols = sorted({symbol for variants in words.values() for symbol in " ".join(variants).split()})
    inventory = "".join(f"<phoneme><symbol>{symbol}</symbol></phoneme>\n" for symbol in symbols)
    lemmas = "".join(
        f"<lemma><orth>{escape(word)}</orth>{''.join(f'<phon>{one}</phon>' for one in variants)}</lemma>\n"
        for word, variants in words.items()
    )
    return f"<lexicon>\n<phoneme-inventory>\n{inventory}</phoneme-inventory>\n{lemmas}</lexicon>\n"
