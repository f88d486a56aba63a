"""The text jobs, and those that make vocabularies."""

import pickle
import subprocess
from pathlib import Path

import pytest
from speech_samples import SAVED_AS, text_of
from tasks import run_job

from jobs.returnn import ReturnnVocabFromPhonemeInventory
from jobs.text import (
    ConcatenateJob,
    HeadJob,
    PipelineJob,
    SetDifferenceJob,
    SplitTextFileJob,
    TailJob,
    TakeNRandomLinesJob,
    WriteToCsvFileJob,
    WriteToTextFileJob,
)
from jobs.text.label.sentencepiece.apply import ApplySentencepieceToTextJob
from jobs.text.label.sentencepiece.train import SentencePieceType, TrainSentencePieceJob
from jobs.text.label.sentencepiece.vocab import ExtractSentencePieceVocabJob
from jobs.text.label.vocabulary import TextToVocabularyJob
from returnn_runtime.errors import DataError
from returnn_runtime.vocabulary import Vocabulary

TEXT = "één a\nNA b\n\nnull c\n"


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_text_reads_alike_however_it_was_saved(file, form):
    text = file(SAVED_AS[form](TEXT), "it's $a text")
    assert text_of(run_job(ConcatenateJob([text, text])).out) == TEXT * 2
    pipeline = PipelineJob([text], ["awk '{{print $2}}'", "tr a-z A-Z"], zip_output=True, check_equal_length=True)
    assert text_of(run_job(pipeline).out) == "A\nB\n\nC\n"
    assert text_of(run_job(HeadJob(text, ratio=0.6)).out) == "één a\nNA b\n"
    assert text_of(run_job(TailJob(text, 1, zip_output=False)).out) == "null c\n"
    assert text_of(run_job(SetDifferenceJob(text, file("NA b"))).out_file) == "null c\néén a"
    parts = run_job(SplitTextFileJob(text, 3, 4)).out_split_text_files
    assert {number: text_of(part) for number, part in parts.items()} == {1: "één a\nNA b\n\n", 2: "null c\n"}


@pytest.mark.parametrize("content", [b"caf\xe9\rx\n", b"\x00\x01\r\n\x02"])
def test_other_bytes_pass_unchanged(file, content):
    assert Path(run_job(ConcatenateJob([file(content)] * 2, zip_out=False)).out).read_bytes() == content * 2


def test_counts_are_those_of_the_result(file):
    text = file(TEXT)
    assert run_job(HeadJob(text, 100)).length.get() == 4
    assert text_of(run_job(TakeNRandomLinesJob(text, 2)).out) == "één a\nNA b\n"
    fewer = TakeNRandomLinesJob(text, 9, error_on_fewer_lines_than_selected=False)
    assert text_of(run_job(fewer).out) == TEXT.replace("\n\n", "\n")
    with pytest.raises(DataError, match="has 4 lines, but num_text_file_lines is 2"):
        run_job(SplitTextFileJob(text, 1, 2))
    assert ConcatenateJob(files := [text]).out == text == files[0]


def test_a_pipeline_may_stop_reading(file):
    assert text_of(run_job(PipelineJob(file("line\n" * 200_000), ["head -n 1"])).out) == "line\n"


@pytest.mark.parametrize(
    ("commands", "error", "message"),
    [
        (["false", "echo fine"], subprocess.CalledProcessError, "false"),
        (["sed d"], DataError, "made 0 lines out of 4"),
        (["sed 1d"], DataError, "made 3 lines out of 4"),
        (["awk '{print $1}'"], ValueError, "Double each brace"),
    ],
)
def test_a_failed_pipeline_leaves_no_output(file, commands, error, message):
    with pytest.raises(error, match=message):
        run_job(job := PipelineJob(file(TEXT), commands, check_equal_length=True))
    assert not Path(job.out).exists()


def test_writing_values(file):
    length = HeadJob(file(TEXT), 2).length
    assert text_of(run_job(WriteToTextFileJob({"n": length, "m": [1]})).out_file) == "n: 2\nm: [1]\n"
    assert text_of(run_job(WriteToTextFileJob({"b", "a"}, "a.gz")).out_file) == "a\nb\n"
    assert text_of(run_job(WriteToCsvFileJob({"a": ["b,", length]}, delimiter=",")).out_file) == 'a,"b,",2\r\n'
    with pytest.raises(ValueError, match="inside the job's output folder"):
        WriteToTextFileJob("x", "../x")


def test_vocabularies_of_words_and_characters(file):
    text = file("b NA  b\nc ä b NA\n")
    words = run_job(TextToVocabularyJob(text, unknown_label="<unk>", max_size=3))
    assert text_of(words.out_vocab) == "{\n'<unk>': 0,\n'NA': 1,\n'b': 2,\n}\n"
    assert Vocabulary.create_vocab(**words.targets).get_seq("b c NA") == [2, 0, 1]
    characters = run_job(TextToVocabularyJob(text, unit="character"))
    assert Vocabulary.create_vocab(**characters.targets).get_seq("ä A") == [5, 0, 1]
    assert (words.out_vocab_size.get(), characters.out_vocab_size.get()) == (3, 6)


def test_sentencepiece(file):
    text = file(SAVED_AS["utf-16"]("the cat\nthe hat\nthat\n" * 5), "a, b.txt")
    model = TrainSentencePieceJob(text, vocab_size=12, model_type=SentencePieceType.BPE).out_model
    labels = Vocabulary(run_job(ExtractSentencePieceVocabJob(model)).out_vocab, unknown_label=None).labels
    assert (len(labels), labels[:3]) == (12, ["<unk>", "<s>", "</s>"])
    for enable_unk, unknown in ((True, "<unk>"), (False, "x")):
        job = ApplySentencepieceToTextJob(text_file=file("that x\n"), sentencepiece_model=model, enable_unk=enable_unk)
        pieces = text_of(run_job(job).out_sentencepiece_text).split()
        assert "".join(pieces) == f"▁that▁{unknown}"
        assert set(pieces[:-1]) <= set(labels)
    with pytest.raises(DataError, match=r"cannot train on .*b\.txt.*Vocabulary size too high"):
        run_job(TrainSentencePieceJob(text, vocab_size=999, model_type=SentencePieceType.UNIGRAM))


def test_phoneme_inventory(file):
    symbols = "".join(f"<phoneme><symbol>{symbol}</symbol></phoneme>" for symbol in ("b", "[SIL]", "a"))
    lemmas = "<lemma><orth>w</orth><phon>a</phon></lemma><lemma><orth>w</orth><phon>b</phon></lemma>"
    lexicon = file(f"<lexicon><phoneme-inventory>{symbols}</phoneme-inventory>{lemmas}</lexicon>")
    job = run_job(ReturnnVocabFromPhonemeInventory(lexicon, file("[SIL]\r\n")))
    assert (pickle.loads(Path(job.out_vocab).read_bytes()), job.out_vocab_size.get()) == ({"b": 0, "a": 1}, 2)
