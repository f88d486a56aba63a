"""Walks datasets of audio and of text with whichever `returnn` is on the path, real or bundled."""

import ast
import shutil

import numpy as np
import vocabulary_audio_oracle


def assert_same_as_returnn(questions, folder, *search_path, tolerance=0):
    answers = vocabulary_audio_oracle.ask(questions, folder, *search_path, script=__file__)
    for (name, *arguments), theirs in zip(questions, answers, strict=True):
        assert_same(globals()[name](*arguments), theirs, tolerance, f"{name}{tuple(arguments)}")


def assert_same(ours, theirs, tolerance=0, where=""):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance, where)
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        is_close = theirs.dtype.kind == "f" and np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()
        assert is_close or np.array_equal(ours, theirs), f"{ours} != {theirs} in {where}"
    else:
        assert ours == theirs, f"{ours!r} != {theirs!r} in {where}"


def walk(options, starts):
    """What a dataset says of itself, and its sequences after each call of `init_seq_order(**start)`."""
    from returnn.datasets import init_dataset

    dataset, epochs = init_dataset(options), []
    keys = dataset.get_data_keys()
    for start in starts:
        dataset.init_seq_order(**start)
        epochs.append(seqs := [])
        while dataset.is_less_than_num_seqs(number := len(seqs)):
            dataset.load_seqs(number, number + 1)
            seq = {key: dataset.get_data(number, key) for key in keys}
            seqs.append(seq | {"tag": dataset.get_tag(number), "progress": dataset.get_complete_frac(number)})
        seqs.append(list(map(int, dataset.get_current_seq_order())))
    facts = [dataset.get_data_dtype, dataset.get_data_shape, dataset.is_data_sparse, dataset.get_data_dim]
    found = {
        "epochs": epochs,
        "class": (type(dataset).__module__, type(dataset).__name__),
        "keys": (keys, dataset.get_target_list(), [fact(key) for key in keys if key != "raw" for fact in facts]),
        "labels": tuple(sorted(dataset.labels.items())),
        "tags": (dataset.get_total_num_seqs(), dataset.get_all_tags()),
    }
    getattr(dataset, "close", dataset.finish_epoch)()
    return found


def clean(option, texts):
    from returnn.datasets.lm import get_post_processor_function

    return list(map(get_post_processor_function(option), texts))


def pronounce(options, seed, lines):
    from returnn.datasets.lm import PhoneSeqGenerator

    generator = PhoneSeqGenerator(**options)
    generator.random_seed(seed)
    return [[generator.orth_to_phones(one), generator.seq_to_class_idxs(generator.generate_seq(one))] for one in lines]


if __name__ == "__main__":
    if not shutil.which("g++"):  # with which RETURNN builds its own parser
        from returnn.util import literal_py_to_pickle

        literal_py_to_pickle.literal_eval = lambda raw: ast.literal_eval(raw if isinstance(raw, str) else raw.decode())
    vocabulary_audio_oracle.answer(globals())
