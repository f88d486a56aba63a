"""Encodes text and extracts audio features with whichever `returnn` is on the path, real or bundled."""

import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np


def ask(questions, folder, *search_path, script=__file__):
    """Puts (function, *arguments) questions to the functions of `script`, in a fresh process."""
    exchange = folder / "exchange.pickle"
    exchange.write_bytes(pickle.dumps(questions))
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, search_path)),
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, script, exchange]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    source, answers = pickle.loads(exchange.read_bytes())
    assert any(source.startswith(str(entry)) for entry in search_path), source
    return answers


def encode(options, seed, sentences):
    from returnn.datasets.util.vocabulary import Vocabulary

    create = (
        Vocabulary.create_vocab if {"vocab_file", "class"} & options.keys() else Vocabulary.create_vocab_from_labels
    )
    vocab = create(**options)
    vocab.set_random_seed(seed)
    with ThreadPoolExecutor(1) as thread:  # sentencepiece takes the seed only into a new thread
        ids = list(thread.map(vocab.get_seq, sentences))
    names = ["labels", "num_labels", "unknown_label", "seq_postfix", "control_symbol_ids", "user_defined_symbol_ids"]
    names += [f"{kind}_label_id" for kind in ("unknown", "bos", "eos", "pad")]
    return {
        "ids": ids,
        "class": (type(vocab).__module__, type(vocab).__name__),
        **{name: getattr(vocab, name) for name in names},
        "texts": [vocab.get_seq_labels(np.array(seq, "int32")) for seq in ids],
        "round_trip": [vocab.label_to_id(vocab.id_to_label(index)) for index in range(vocab.num_labels)],
        "arrays": [vocab.serialize_labels(np.ones(shape, "int32")) for shape in [(), (2,), (2, 3), (2, 1, 2)]],
    }


def sentencepiece_version():
    import sentencepiece

    return sentencepiece.__version__


def add_noise(audio, sample_rate, random_state):
    return audio[: len(audio) - random_state.randint(sample_rate // 100)] + random_state.normal(0, 0.01)


def block_means(*, audio, sample_rate, window_len, step_len, num_feature_filters, random_state, gain=1.0):
    size = int((window_len + step_len) * sample_rate) // num_feature_filters * num_feature_filters
    blocks = audio[: len(audio) // size * size].reshape(-1, num_feature_filters, size // num_feature_filters)
    return (gain * random_state.rand() * blocks.mean(-1)).astype("float32")


def crop(features, seq_name):
    return features[len(seq_name) :]


def extract(options, recordings):
    from returnn.datasets.util.feature_extraction import ExtractAudioFeatures

    functions = {"add_noise": add_noise, "block_means": block_means, "crop": crop}
    options = {key: functions.get(value, value) if isinstance(value, str) else value for key, value in options.items()}
    random_state = np.random.RandomState(3)
    extractor = ExtractAudioFeatures(random_state=random_state, **options)
    features = [extractor.get_audio_features_from_raw_bytes(io.BytesIO(raw), seq_name="ab") for raw in recordings]
    return features, extractor.get_feature_dimension(), extractor.num_dim, random_state.rand()


def lighten_librosa():
    """Its loops run as the plain Python that they are, since compiling them takes half a minute."""

    def uncompiled(*arguments, **_):
        return arguments[0] if arguments and callable(arguments[0]) else uncompiled

    decorators = dict.fromkeys(["jit", "stencil", "vectorize", "guvectorize"], uncompiled)
    sys.modules["numba"] = SimpleNamespace(**decorators)
    for imported_but_unused in ("audioread", "pooch", "librosa.decompose"):
        sys.modules[imported_but_unused] = MagicMock()


def answer(functions):
    import returnn

    lighten_librosa()
    asked = pickle.loads(Path(sys.argv[1]).read_bytes())
    found = [functions[name](*arguments) for name, *arguments in asked]
    Path(sys.argv[1]).write_bytes(pickle.dumps((returnn.__file__, found)))


if __name__ == "__main__":
    answer(globals())
