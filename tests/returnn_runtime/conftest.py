"""Fixtures for the runtime's tests."""

import json

import pytest
from dataset_corpus import write_dataset_corpus
from tiny_setup import run_oracle, write_config, write_corpus


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def dataset_corpus(tmp_path_factory):
    return write_dataset_corpus(tmp_path_factory.mktemp("dataset_corpus"))


@pytest.fixture(scope="session")
def one_thread():
    """Tiny models are slower on several threads, by far on a busy machine."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def setup(tmp_path, corpus, one_thread):
    """Makes a folder with the tiny config, to which `changes` are appended."""
    return lambda changes="", name="run": write_config(tmp_path / name, corpus, changes)


@pytest.fixture
def ask_returnn(real_returnn, tmp_path):
    """Puts (function, *arguments) questions to `returnn_oracle`, in one process."""

    def ask(questions):
        (tmp_path / "questions.json").write_text(json.dumps(questions))
        run_oracle(real_returnn, "answer", tmp_path / "questions.json", tmp_path / "answers.json")
        return json.loads((tmp_path / "answers.json").read_text())

    return ask
