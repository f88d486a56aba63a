"""The examples in the manual's pages on data run as they are written."""

import os
import re
import shutil
from types import ModuleType

import pytest
import sentencepiece
from corpus_samples import recording, write, write_zip
from dataset_corpus import batches_of, tags_of
from setups import REPOSITORY

from returnn_runtime.config import Config, as_global_config
from returnn_runtime.datasets import CLASS_NAMES


def page(name):
    return (REPOSITORY / "docs" / f"{name}.md").read_text()


def run_examples(name, **given):
    """The globals of each."""
    modules = []
    for code in re.findall(r"```python\n(.*?)```", page(name), re.DOTALL):
        modules.append(vars(ModuleType("example")) | given)
        exec(code, modules[-1])
    return modules


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_batches(corpus):
    shutil.copy(corpus / "dev.hdf", "train.hdf")
    planned, resumed = run_examples("batches")
    assert len(planned["padded"]) == len(planned["tags"]) == 25
    assert resumed["position"]["batches"] == 1


def test_datasets(corpus):
    distributed, own = run_examples("datasets")
    files = [str(corpus / "dev.hdf")] * 200  # for those under /corpus
    with as_global_config(Config(distributed)):
        assert len(tags_of(batches_of(distributed["train"] | {"files": files}))) == 50
    assert len(set(tags_of(batches_of(own["train"])))) == 1000


def test_every_dataset_is_listed():
    assert [name for name in CLASS_NAMES if f"`{name}`" not in page("datasets")] == []


def test_hdf():
    run_examples("hdf")
    assert os.path.exists("words.hdf")


def test_file_cache(tmp_path):
    shards, paths = [write(tmp_path / f"{number}.txt", "text") for number in range(3)], []
    run_examples("file-cache", shards=shards, read=paths.append)
    assert len(set(paths) - set(shards)) == 3


def test_audio_and_text(tmp_path):
    lines = ["HELLO WORLD"] * 40
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix="spm", vocab_size=11, minloglevel=3
    )
    write(tmp_path / "lm.txt.gz", "\n".join(lines))
    index = re.findall(r"```python\n(.*?)```", page("audio-and-text-datasets"), re.DOTALL)[1]
    for part in "ab":
        members = {"out.ogg.txt": index, "out.ogg/1.ogg": recording(kind="OGG")}
        write_zip(tmp_path / f"train-{part}/out.ogg.zip", members)
    example, _ = run_examples("audio-and-text-datasets")
    assert tags_of(batches_of(example["speech"])) == ["corpus/1"] * 2
    assert tags_of(batches_of(example["text"])) == ["line-0", "line-1"]


def test_vocabularies_and_audio(tmp_path):
    labels = ["HE@@", "L@@", "O", "W@@", "O@@", "R@@", "D"]
    write(tmp_path / "bpe.vocab", repr({label: number for number, label in enumerate(labels)}))
    write(tmp_path / "bpe.codes", "#version: 0.2\nH E\n")
    write(tmp_path / "hello.ogg", recording(kind="OGG", samples=8000, rate=16000))
    [example] = run_examples("vocabularies-and-audio")
    assert example["text"].replace("@@ ", "") == "HELLO WORLD"
    assert example["features"].shape[1] == 80
