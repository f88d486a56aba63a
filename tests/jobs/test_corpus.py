"""Bliss corpora, and the jobs that split, filter, merge and convert them."""

import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from speech_samples import SAVED_AS, TRANSCRIPTS, text_of
from tasks import run_job

from jobs.corpus import (
    CorpusReplaceOrthFromTxtJob,
    CorpusToStmJob,
    CorpusToTextDictJob,
    CorpusToTxtJob,
    FilterCorpusBySegmentDurationJob,
    FilterCorpusBySegmentsJob,
    FilterSegmentsByRegexJob,
    MergeCorporaJob,
    MergeStrategy,
    SegmentCorpusJob,
    ShuffleAndSplitSegmentsJob,
)
from jobs.lib.corpus import Corpus, Recording, Segment, open_corpus
from jobs.lib.text_dicts import read_texts
from returnn_runtime.errors import DataError


def transcripts(path):
    with open_corpus(path) as corpus:
        return {segment.fullname(): segment.orth for segment in corpus.segments()}


def wrapped(inner, name="c"):
    return f'<corpus name="{name}">\n<recording name="r" audio="r.wav">\n{inner}</recording></corpus>'


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_corpus_reads_alike_however_it_was_saved(corpus, file, form):
    saved = file(SAVED_AS[form](text_of(corpus)))
    assert list(transcripts(saved).items()) == list(TRANSCRIPTS.items())  # own recordings before subcorpora


def test_loading_and_streaming_give_the_same_file(corpus, tmp_path):
    loaded = Corpus()
    loaded.load(corpus.get_path())
    loaded.dump(tmp_path / "loaded.xml")
    with open_corpus(corpus) as streamed:
        streamed.dump(tmp_path / "streamed.xml.gz")
    assert text_of(tmp_path / "loaded.xml") == text_of(tmp_path / "streamed.xml.gz")
    assert '    <segment name="1" start="0.0000" end="0.5000">\n      <speaker name="Zoë B"/>\n' in text_of(
        tmp_path / "loaded.xml"
    )
    assert [each.speaker() and each.speaker().name for each in loaded.segments()] == ["Zoë B", None, None, None, "al"]
    assert loaded.get_segment_by_name("c/a/2").full_orth() == "before größer < it's"
    loaded.filter_segments(lambda corpus, recording, segment: "dog" in segment.orth)
    loaded.remove_recording("a")
    assert list(loaded.get_segment_mapping()) == ["c/b/x"]


TEXT = st.text("a \"'<>&;]\t\n\rü😀", max_size=8)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(name=TEXT, orth=TEXT)
def test_any_text_survives_a_round_trip(tmp_path_factory, name, orth):
    corpus, recording, segment = Corpus(), Recording(), Segment(orth=orth, speaker_name=name)
    corpus.name = recording.name = recording.audio = segment.name = name
    recording.add_segment(segment)
    corpus.add_recording(recording)
    corpus.dump(path := tmp_path_factory.getbasetemp() / "round trip.xml")
    (again := Corpus()).load(path, reformat_orth=False)
    [found] = again.segments()
    assert (found.fullname(), found.recording.audio, found.orth) == (segment.fullname(), name, orth.strip())


def test_includes_and_transcripts_over_several_lines(file):
    file(wrapped("<segment><orth>one\ntwo\n   three</orth></segment>", "other"), "parts/part.xml")
    main = file('<corpus name="c"><subcorpus name="s"><include file="parts/part.xml"/></subcorpus></corpus>')
    assert transcripts(main) == {"c/s/r/1": "one two three"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (wrapped('<segment start="1,5"/>'), "line 3: start must be in seconds, with a decimal point, not '1,5'"),
        (wrapped('<segment track="-1"/>'), "line 3: track must be a whole number"),
        ('<corpus name="c"><recording name="r"/></corpus>', "<recording> needs the attribute 'audio'"),
        ('<corpus name="c"><segment/></corpus>', "<segment> cannot stand inside a corpus"),
        (wrapped("<segment/>")[:-5], "malformed or cut short"),
        ("<lexicon/>", "expected a Bliss <corpus>, found <lexicon>"),
        ('<!DOCTYPE corpus [<!ENTITY a "b">]><corpus name="&a;"/>', "entities such as 'a' are not expanded"),
        ('<corpus name="c"><include file="self.xml"/></corpus>', "Does a file include itself"),
        ('<corpus name="c"><include file="gone.xml"/></corpus>', "gone.xml does not exist"),
    ],
)
def test_a_faulty_corpus_is_named(file, text, message):
    with pytest.raises(DataError, match=rf"self\.xml.*{message}"):
        transcripts(file(text, "self.xml"))


def test_memory_does_not_grow_with_the_corpus(file):
    recording = f'<recording name="r" audio="r.wav"><segment><orth>{"word " * 1000}</orth></segment></recording>'
    job = FilterCorpusBySegmentDurationJob(file(f'<corpus name="c">{recording * 1500}</corpus>'), 0)
    tracemalloc.start()
    try:
        run_job(job)
        assert tracemalloc.get_traced_memory()[1] < 2_500_000 < len(text_of(job.out_corpus)) / 3
    finally:
        tracemalloc.stop()


def test_splitting_and_filtering_segment_files(corpus, file):
    parts = SegmentCorpusJob(corpus, 2).out_single_segment_files
    rest = run_job(FilterSegmentsByRegexJob(parts, "c/a/[12]")).out_single_segment_files
    assert [text_of(parts[1]), text_of(rest[1])] == ["c/a/1\nc/a/2\nc/a/quiet\n", "c/a/quiet\n"]
    assert text_of(parts[2]) == text_of(rest[2]) == "c/b/x\nc/sub/late/only\n"
    shuffled = run_job(ShuffleAndSplitSegmentsJob(file("a\r\nb\r\n\r\nc\r\nd\r\ne"), {"y": 0.6, "x": 0.4})).out_segments
    assert {name: text_of(path) for name, path in shuffled.items()} == {"x": "b\nd\n", "y": "a\ne\nc\n"}
    with pytest.raises(ValueError, match="sum to 1"):
        ShuffleAndSplitSegmentsJob(parts[1], {"train": 90, "dev": 10})


def test_filtering_a_corpus(corpus, file):
    job = run_job(FilterCorpusBySegmentsJob(corpus, file("c/a/2\nonly\n"), delete_empty_recordings=True))
    assert list(transcripts(job.out_corpus)) == ["c/a/2", "c/sub/late/only"]
    assert text_of(job.out_removed_recordings) == "c/b"
    assert list(transcripts(run_job(FilterCorpusBySegmentDurationJob(corpus, 0.7, 1)).out_corpus)) == [
        "c/sub/late/only"
    ]


@pytest.mark.parametrize(
    ("strategy", "last_tags"),
    [
        (MergeStrategy.SUBCORPORA, ["all/c/sub/late/only", "all/d/r/1"]),
        (MergeStrategy.FLAT, ["all/late/only", "all/r/1"]),
        (MergeStrategy.CONCATENATE, ["all/r/1", "all/sub/late/only"]),
        (MergeStrategy.MERGE_RECURSIVE, ["all/r/1", "all/sub/late/only"]),
    ],
)
def test_merging_keeps_all_segments_and_their_speakers(corpus, file, strategy, last_tags):
    merged = run_job(MergeCorporaJob([corpus, file(wrapped("<segment/>", "d"))], "all", strategy)).out_merged_corpus
    assert list(transcripts(merged))[4:] == last_tags
    with open_corpus(merged) as result:
        assert {segment.speaker().name for segment in result.segments() if segment.speaker()} == {"Zoë B", "al"}


def test_merging_recursively_unites_recordings(file):
    first, second, clash = (
        file(wrapped(inner)) for inner in ("<segment/>", "<segment/><segment/>", '<segment end="9"/>')
    )
    merged = run_job(MergeCorporaJob([first, second], "all", MergeStrategy.MERGE_RECURSIVE))
    assert text_of(merged.out_merged_corpus).count("<segment") == 2
    with pytest.raises(DataError, match="'all/r/1' differs"):
        run_job(MergeCorporaJob([first, clash], "all", MergeStrategy.MERGE_RECURSIVE))


def test_segments_of_a_united_recording_keep_their_speakers(file):
    inner = '<speaker-description name="{0}"/><speaker name="{0}"/><segment name="{0}"/>'
    corpora = [file(wrapped(inner.format(name))) for name in ("al", "bo", "bo")]
    with open_corpus(
        run_job(MergeCorporaJob(corpora, "all", MergeStrategy.MERGE_RECURSIVE)).out_merged_corpus
    ) as merged:
        assert [segment.speaker().name for segment in merged.segments()] == ["al", "bo"]


def test_text_text_dict_and_stm(corpus, file):
    tags = file("c/b/x\nc/a/2\n")
    assert text_of(run_job(CorpusToTxtJob(corpus, tags, gzip=True)).out_txt) == "größer < it's\nthe dog\n"
    assert read_texts(run_job(CorpusToTextDictJob(corpus)).out_dictionary) == TRANSCRIPTS
    mapping = [(("t", "T", "some"), {1: tags})]
    stm = CorpusToStmJob(corpus, non_speech_tokens=["[noise]"], punctuation_tokens=",.", tag_mapping=mapping)
    assert text_of(run_job(stm).out_stm_path).splitlines() == [
        'a 1 Zoë_B  0.00  0.50 <d0,d1> the cat & "dog"',
        "a 1 a  0.50  1.13 <t,d1> größer < it's",
        "a 1 a  1.50  1.55 <d0,d1> ",
        "b 1 b  0.00  2.00 <t,d1> the dog",
        "late 1 al  0.25  1.00 <d0,d1> NA null the end",
        ';; LABEL "d0" "default0" "all other segments of category 0"',
        ';; LABEL "d1" "default1" "all other segments of category 1"',
        ';; LABEL "t" "T" "some"',
    ]
    replaced = run_job(CorpusReplaceOrthFromTxtJob(corpus, file("one\ntwo\n"), tags)).out_corpus
    assert transcripts(replaced) == TRANSCRIPTS | {"c/a/2": "one", "c/b/x": "two"}


def test_what_would_lose_segments_is_refused(corpus, file):
    twice = file(wrapped('<segment name="s"><orth/></segment>' * 2))
    for job, message in [
        (CorpusToTextDictJob(twice), "Two segments of the corpus have the tag 'c/r/s'"),
        (CorpusToTxtJob(file(wrapped("<segment/>"))), "'c/r/1' has no <orth>"),
        (CorpusToTxtJob(corpus, file("other/a/1")), "1 of its 1 segments are not in the corpus"),
        (CorpusReplaceOrthFromTxtJob(corpus, file("one\n")), "has 1 lines for 5 segments"),
    ]:
        with pytest.raises(DataError, match=message):
            run_job(job)
        assert not any(Path(output).exists() for output in job._sis_outputs.values())
