"""Word and character error rates, beside sclite's."""

import random
import re

import pytest
from speech_samples import TRANSCRIPTS, text_of
from tasks import run_job

from jobs.corpus import CorpusToStmJob
from jobs.recognition import ErrorRateJob, ScliteJob
from jobs.returnn import SearchWordsDummyTimesToCTMJob, SearchWordsToCTMJob
from jobs.text.convert import TextDictToStmJob
from returnn_runtime.errors import DataError
from sisyphus import tk

REPORT = """\
WER 60.00%, with 95% confidence between 0.00% and 75.00%
words: 5, substitutions: 1, deletions: 1, insertions: 1
utterances: 2, with errors: 1

Most frequent substitutions
     1  cat -> 猫猫

Most frequent deletions
     1  the

Most frequent insertions
     1  up

a  errors: 3 of 4
REF: the black cat  sat **
HYP: *** black 猫猫 sat up
     D         S        I

b  errors: 0 of 1
REF: NA
HYP: NA
"""


def counts(job):
    return [
        each.get() for each in (job.out_substitutions, job.out_deletions, job.out_insertions, job.out_reference_length)
    ]


def test_rate_counts_and_report(file):
    texts = file("{'a': 'the black cat sat', 'b': 'NA'}"), file("{'b': 'NA', 'a': 'black 猫猫 sat up', 'c': 'more'}")
    job = run_job(ErrorRateJob(*texts))
    assert (job.out_error_rate.get(), job.out_interval.get(), counts(job)) == (60.0, (0.0, 75.0), [1, 1, 1, 5])
    assert text_of(job.out_report) == REPORT


@pytest.mark.parametrize("unit", ["word", "character"])
def test_counts_agree_with_sclite(file, sclite, unit):
    draw = random.Random(0)  # few words, so that many alignments cost the same

    def texts():
        words = (draw.choices(["a", "b", "ab", "Ab", "c"], k=draw.randint(1, 12)) for _ in range(1000))
        return file(repr({f"u{number:04}": " ".join(each) for number, each in enumerate(words)}))

    said, heard = texts(), texts()
    ours = run_job(ErrorRateJob(said, heard, unit=unit, ignore_case=True))
    stm, ctm = TextDictToStmJob(said).out_stm_path, SearchWordsDummyTimesToCTMJob(heard).out_ctm_file
    theirs = run_job(ScliteJob(stm, ctm, cer=unit == "character", precision_ndigit=2))
    outputs = theirs.out_num_substitution, theirs.out_num_deletions, theirs.out_num_insertions, theirs.out_ref_words
    assert counts(ours) == [each.get() for each in outputs]
    assert ours.out_error_rate.get() == theirs.out_wer.get() == round(theirs.calc_wer(), 2)
    each_of_theirs = re.findall(
        r"Scores: \(#C #S #D #I\) \d+ (.*)", text_of(theirs.out_report_dir.join_right("sclite.pra"))
    )
    each_of_ours = re.findall(r"^u\d+  errors: (\d+)", text_of(ours.out_report), re.MULTILINE)
    assert list(map(int, each_of_ours)) == [sum(map(int, scores.split())) for scores in each_of_theirs]


def test_a_corpus_as_the_reference(corpus, file, sclite):
    heard = file(repr(TRANSCRIPTS | {"c/a/quiet": "[noise]", "c/b/x": "THE hog"}))
    assert counts(run_job(ErrorRateJob(corpus, heard))) == [2, 0, 1, 15]
    assert counts(run_job(ErrorRateJob(corpus, heard, ignore_case=True, ignored_words=["[NOISE]"]))) == [1, 0, 0, 13]
    ctm = SearchWordsToCTMJob(heard, corpus, filter_tags=False).out_ctm_file
    job = run_job(ScliteJob(CorpusToStmJob(corpus).out_stm_path, ctm, sort_files=True))
    assert (job.out_wer.get(), job.out_num_errors.get(), job.out_percent_word_accuracy.get()) == (13.3, 2, 86.7)


def test_the_interval_is_that_of_a_binomial_for_single_words(file):
    said, heard = (file(repr({str(n): "ab"[n < wrong] for n in range(2500)})) for wrong in (0, 500))
    margin = 196 * (0.2 * 0.8 / 2500) ** 0.5
    assert run_job(ErrorRateJob(said, heard)).out_interval.get() == pytest.approx((20 - margin, 20 + margin), abs=0.15)


def test_a_perfect_result_leaves_room_for_errors(file):
    said = file(repr(dict.fromkeys(map(str, range(300)), "a")))
    assert run_job(ErrorRateJob(said, said)).out_interval.get() == pytest.approx((0, 1), abs=0.02)  # 3 in 300


@pytest.mark.parametrize(
    ("said", "heard", "message"),
    [
        ("{'a': 'x', 'b': 'y'}", "{'a': 'x'}", r"no hypothesis for 1 segment\(s\), such as 'b'"),
        ("{'a': ''}", "{'a': 'x'}", "has no words"),
        ("{'a': 'x'}", "{'a': [(0.0, 'x')]}", "Apply SearchTakeBestJob first"),
    ],
)
def test_what_has_no_rate_is_an_error(file, said, heard, message):
    with pytest.raises(DataError, match=message):
        run_job(ErrorRateJob(file(said), file(heard)))


def test_sclites_failures_are_named(file, sclite, tmp_path):
    stm, ctm = file("a 1 s 0 1 x\n"), file("b 1 0 1 x\n")
    with pytest.raises(DataError, match=r"sclite could not score .*input 1 against .*input 0: \w"):
        run_job(ScliteJob(stm, ctm))
    with pytest.raises(FileNotFoundError, match="There is no sclite in"):
        run_job(ScliteJob(stm, ctm, sctk_binary_path=tk.Path(str(tmp_path))))


@pytest.mark.parametrize(
    "said", ["{'a': 'x y', 'a': 'z'}", '{\n  "a": "x y",\n  "a": "z"\n}', "{'a': ('x'), 'a': 'z'}"]
)
def test_a_repeated_tag_does_not_hide_an_utterance(file, said):
    with pytest.raises(DataError, match="the tag 'a' is there twice"):
        run_job(ErrorRateJob(file(said), file("{'a': 'z'}")))
