"""The jobs that edit search results, and that prepare them for sclite."""

import pytest
from speech_samples import SAVED_AS, TRANSCRIPTS, text_of
from tasks import run_job

from jobs.lib.text_dicts import read_entries, write_entries
from jobs.returnn import search
from jobs.text.convert import TextDictToStmJob, TextDictToTextLinesJob
from returnn_runtime.errors import DataError

BEAM = "{\n'z': [(nan, 'n'), (-1.0, 'a a@@ b'), (-0.5, 'b'), (-0.5, 'c c'), (-0.5, 'b')],\n'c/r/p#q': [(-inf, 'ü')]}\n"


def result(job):
    [output] = run_job(job)._sis_outputs.values()
    return text_of(output.get_path())


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_best_of_a_beam(file, form):
    assert result(search.SearchTakeBestJob(file(SAVED_AS[form](BEAM)))) == "{\n'z': 'c c',\n'c/r/p#q': 'ü',\n}\n"


def test_edits(file):
    beam, best = file(BEAM), file("{'b': 'x x <s> x@@ y', 'a': ''}")
    assert result(search.SearchBeamJoinScoresJob(beam, output_gzip=True)).startswith(
        "{\n'z': [\n(0.193147, 'b'),\n(-0.500000, 'c c'),\n(-1.000000, 'a a@@ b'),\n(nan, 'n'),\n],\n"
    )
    assert result(search.SearchBPEtoWordsJob(beam)).startswith("{\n'c/p/q': [\n(-inf, 'ü'),\n],\n'z': [\n")
    assert result(search.SearchBPEtoWordsJob(best)) == "{\n'a': '',\n'b': 'x x <s> xy',\n}\n"
    assert "'b': '<s> x@@ y'" in result(search.SearchRemoveLabelJob(best, remove_label="x"))
    assert "'b': 'x <s> x@@ y'" in result(search.SearchCollapseRepeatedLabelsJob(best))
    assert "'b': 'z z <s> z@@ z'" in result(search.SearchOutputRawReplaceJob(best, [("x", "y"), ("y", "z")]))
    assert result(TextDictToTextLinesJob(best)) == "x x <s> x@@ y\n\n"


def test_ctm_and_stm(corpus, file):
    heard = file(repr(dict.fromkeys(TRANSCRIPTS, "[noise]") | {"c/b/x": "the [noise] dog"}))
    assert result(search.SearchWordsToCTMJob(heard, corpus)).splitlines()[7:] == [
        ";; c/b/x (0.000000-2.000000)",
        "b 1 0.000000 0.600000 the 0.99",
        "b 1 1.200000 0.600000 dog 0.99",
        ";; c/sub/late/only (0.250000-1.000000)",
        "late 1 0.250000 0.675000 <empty-sequence> 0.99",
    ]
    dummy = search.SearchWordsDummyTimesToCTMJob(heard, seq_order_file=file("['c/b/x']"), seg_length_time=3)
    assert result(dummy).splitlines()[2:] == [
        f"c/b/x 1 {n}.000000 0.900000 {w} 0.99" for n, w in ((0, "the"), (2, "dog"))
    ]
    assert "c/b/x 1 c/b/x  0.00  1.00 <d0> the dog\n" in result(
        TextDictToStmJob(heard, remove_non_speech_tokens=["[noise]"])
    )
    with pytest.raises(DataError, match=r"no hypothesis for 4 segment\(s\), such as 'c/a/1'"):
        run_job(search.SearchWordsToCTMJob(file("{'c/b/x': ''}"), corpus))


def test_wer_counts_the_fewest_edits(file):
    job = search.ReturnnComputeWERJob(
        file("{'a': [(0.0, 'x y z a b')], 'b': 'c'}"), file("{'a': 'a b p q r', 'b': 'c'}")
    )
    assert result(job) == "83.33\n"  # sclite's costs make six errors of these five


def test_a_long_file_is_read_in_pieces(tmp_path):
    entries = {f"it's {number}": [(-0.5, "word " * 50)] * 2 for number in range(1200)}
    write_entries(tmp_path / "long", entries.items())
    assert read_entries(tmp_path / "long") == entries
    write_entries(tmp_path / "long", [*entries.items(), ("it's 0", "again")])
    with pytest.raises(DataError, match="""the tag "it's 0" is there twice"""):
        read_entries(tmp_path / "long")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'a': [(0, open('ran', 'w').name)]}", "line 1: expected plain data"),
        ("{\n'a': [(0, 'x')],\n", "cut short"),
        ("{\n'a': [(0, 'x')],\n'a': [(0, 'y')],\n}", "'a' is there twice"),
        ("['a']", "must hold a dict"),
        ("{'a': [('x', 0)]}", r"must have a text or a list of \(score, text\)"),
        ("{'a': 'x'}", "needs n-best lists"),
        ("{'a': []}", "'a' has no hypothesis"),
    ],
)
def test_faulty_results_are_named(file, text, message):
    with pytest.raises(DataError, match=f"input 0.*{message}"):
        run_job(search.SearchTakeBestJob(file(text)))
