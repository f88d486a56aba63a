"""From a corpus to features, samples and OggZip archives; from a dataset to HDF and to statistics."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from speech_samples import RATE, TRANSCRIPTS, text_of, tone, write_audio
from tasks import run_job

from jobs.audio import CorpusToFeatureHdfJob
from jobs.audio.sharding import deal
from jobs.corpus import CorpusToTxtJob, SegmentCorpusJob
from jobs.returnn import (
    BlissToOggZipJob,
    BlissToPcmHDFJob,
    ExtractDatasetMeanStddevJob,
    ReturnnConfig,
    ReturnnDumpHDFJob,
)
from jobs.text.label.vocabulary import TextToVocabularyJob
from returnn_runtime.audio import ExtractAudioFeatures
from returnn_runtime.datasets import init_dataset
from returnn_runtime.errors import DataError
from returnn_runtime.tools import dump_dataset, hdf_dump
from returnn_runtime.tools.command import loaded_indices
from returnn_runtime.upstream import COMPAT_ROOT

RAW = {"features": "raw", "peak_normalization": False}


def read(spec, key="data"):
    with init_dataset(spec) as dataset:
        dataset.init_seq_order(epoch=1)
        return {dataset.get_tag(index): dataset.get_data(index, key) for index in loaded_indices(dataset, 0, None)}


def hdf(*paths):
    return {"class": "HDFDataset", "files": list(map(os.fspath, paths))}


def sub_epoch(files):
    return hdf(*files) | {"seq_ordering": "random"}


def ogg_zip(path):
    return {"class": "OggZipDataset", "path": os.fspath(path), "audio": RAW, "targets": {"class": "Utf8ByteTargets"}}


def corpus_of(file, *names, attributes='end="inf"'):
    segment = f"<segment {attributes}><orth>a</orth></segment>"
    recordings = "".join(f'<recording name="{name}" audio="{name}">{segment}</recording>' for name in names)
    return file(f'<corpus name="c">{recordings}</corpus>')


def test_shards_hold_each_segments_features_and_targets_once(corpus):
    vocabulary = TextToVocabularyJob(CorpusToTxtJob(corpus).out_txt, unit="character")
    audio = {"features": "mfcc", "num_feature_filters": 13}
    job = run_job(CorpusToFeatureHdfJob(corpus, audio=audio, targets=vocabulary.targets, shards=2))
    assert [len(read(hdf(shard))) for shard in job.out_hdfs] == [1, 4]  # two seconds each
    spec = {"class": "DistributeFilesDataset", "files": hdf(*job.out_hdfs)["files"], "partition_epoch": 1}
    labels, spec["get_sub_epoch_dataset"] = sorted(set(" ".join(TRANSCRIPTS.values()))), sub_epoch
    assert {tag: "".join(labels[each] for each in ids) for tag, ids in read(spec, "classes").items()} == TRANSCRIPTS
    samples = soundfile.read(Path(corpus).with_name("a.wav"))[0][4002:9006]
    assert np.array_equal(read(spec)["c/a/2"], ExtractAudioFeatures(**audio).get_audio_features(samples, RATE))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.floats(0.01, 30), st.booleans()), min_size=1, max_size=200), st.integers(1, 9))
def test_shards_are_balanced_and_never_empty(segments, count):
    durations, begins_file = zip(*segments, strict=True)
    shards = deal(durations, begins_file, count := min(count, len(segments)))
    assert all(shards) and sorted(member for shard in shards for member in shard) == list(range(len(segments)))
    loads = [sum(durations[member] for member in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(*durations, sum(durations) / count / 32) + 1e-9


def test_audio_is_converted_as_asked(file, tmp_path):
    wide = tone(0.5, rate=44100)
    write_audio(tmp_path / "stereo.flac", np.stack([wide, 0 * wide], 1), 44100, subtype="PCM_24")
    write_audio(tmp_path / "float.wav", np.stack([tone(0.5), 0 * tone(0.5)], 1), subtype="FLOAT")
    write_audio(tmp_path / "lossy.ogg", np.stack([tone(0.5), 0 * tone(0.5)], 1))
    corpus = corpus_of(file, "stereo.flac", "float.wav", "lossy.ogg")
    for channel, gain in ((0, 1), ("mix", 0.5)):
        job = run_job(CorpusToFeatureHdfJob(corpus, audio=RAW | {"sample_rate": RATE}, channel=channel))
        for samples in read(hdf(*job.out_hdfs)).values():
            assert samples[200:-200, 0] == pytest.approx(gain * tone(0.5)[200:-200], abs=0.05)
    job = BlissToPcmHDFJob(corpus, multi_channel_strategy=BlissToPcmHDFJob.PickNth(0), target_sampling_rate=RATE)
    for samples in read(hdf(run_job(job).out_hdf)).values():
        assert samples.dtype == "int16"
        assert samples[200:-200, 0] / 2**15 == pytest.approx(tone(0.5)[200:-200], abs=0.05)


def test_audio_that_does_not_fit_is_named(file, tmp_path):
    write_audio(tmp_path / "a.wav", tone(1))
    write_audio(tmp_path / "fast.wav", tone(1), 16000)
    write_audio(tmp_path / "stereo.wav", np.zeros((99, 2)))
    file((tmp_path / "a.wav").read_bytes()[:999], "cut.wav")
    file(b"", "empty.wav")
    words = {"vocab_file": None, "labels": ["b"], "unknown_label": None}
    for corpus, options, message in [
        (corpus_of(file, "a.wav", "fast.wav"), {}, r"fast\.wav has 16000 Hz, but others have 8000"),
        (corpus_of(file, "stereo.wav"), {}, r"stereo\.wav has 2 channels"),
        (corpus_of(file, "cut.wav"), {}, r"cut\.wav: the file is cut short"),
        (corpus_of(file, "empty.wav"), {}, r"empty\.wav: the file is empty"),
        (corpus_of(file, "gone.wav"), {}, r"gone\.wav: No such file"),
        (corpus_of(file, "a.wav", attributes='end="1.5"'), {}, "from 0 to 1.5 s, is empty or not inside"),
        (corpus_of(file, "a.wav"), {"shards": 2}, "1 segments for 2 shard"),
        (corpus_of(file, "a.wav"), {"targets": words}, "transcript of 'c/a.wav/1': .* has no label 'a'"),
        (corpus_of(file, "a.wav"), {"segment_file": file("c/a.wav/1\nx")}, "1 of its 2 segments are not in"),
    ]:
        with pytest.raises(DataError, match=message):
            run_job(CorpusToFeatureHdfJob(corpus, audio=RAW, **options))


@pytest.mark.parametrize(
    ("rounding", "first", "end"), [("start_and_duration", 4000, 9000), ("rasr_compatible", 4004, 9004)]
)
def test_samples_are_stored_exactly(corpus, file, rounding, first, end):
    job = BlissToPcmHDFJob(corpus, file("c/a/2"), rounding=BlissToPcmHDFJob.RoundingScheme[rounding], round_factor=4)
    stored = soundfile.read(Path(corpus).with_name("a.wav"), dtype="int16", always_2d=True)[0]
    assert np.array_equal(read(hdf(run_job(job).out_hdf))["c/a/2"], stored[first:end])


@pytest.mark.parametrize("parts", [None, 3])
def test_an_ogg_zip_has_the_corpus(corpus, parts):
    archive = run_job(BlissToOggZipJob(corpus, parts and SegmentCorpusJob(corpus, parts).out_segment_path)).out_ogg_zip
    assert {tag: bytes(ids.tolist()).decode() for tag, ids in read(ogg_zip(archive), "classes").items()} == TRANSCRIPTS
    assert read(ogg_zip(archive))["c/sub/late/only"][200:-200, 0] == pytest.approx(tone(1, 930)[2200:-200], abs=0.05)
    assert (
        zipfile.ZipFile(archive)
        .read("out.ogg.txt")
        .endswith(
            b"'speaker_name': None, 'file': 'sub/late/0.2500_1.0000.ogg', 'seq_name': 'c/sub/late/only', "
            b"'duration': 0.7500},\n]\n"
        )
    )


def test_only_whole_ogg_files_are_taken_without_conversion(file, tmp_path):
    content = write_audio(tmp_path / "a.ogg", tone(1)).read_bytes()
    job = run_job(BlissToOggZipJob(corpus_of(file, "a.ogg"), no_conversion=True))
    assert zipfile.ZipFile(job.out_ogg_zip).read("out.ogg/a/0.0000_1.0000.ogg") == content
    with pytest.raises(DataError, match="is not a whole Ogg file"):
        run_job(BlissToOggZipJob(corpus_of(file, "a.ogg", attributes='end="0.5"'), no_conversion=True))
    with pytest.raises(ValueError, match="ffmpeg_acodec are not supported"):
        BlissToOggZipJob(job.bliss_corpus, ffmpeg_acodec="pcm_mulaw")


def test_the_bundled_roots_ogg_zip_tool(corpus, file, tmp_path):
    flags = ["--output", tmp_path / "x.zip", "--subset_segment_file", file("c/b/x"), "--ffmpeg_resample", "16000"]
    subprocess.run([sys.executable, f"{COMPAT_ROOT}/tools/bliss-to-ogg-zip.py", corpus, *flags], check=True)
    assert {tag: len(samples) for tag, samples in read(ogg_zip(tmp_path / "x.zip")).items()} == {"c/b/x": 32000}


def test_a_dataset_is_dumped_and_measured(corpus):
    source = ogg_zip(archive := run_job(BlissToOggZipJob(corpus)).out_ogg_zip) | {"audio": {"num_feature_filters": 3}}
    dumped = run_job(ReturnnDumpHDFJob(source | {"path": archive}, start_seq=1, end_seq=3)).out_hdf
    for key in ("data", "classes"):
        np.testing.assert_equal(read(hdf(dumped), key), dict(list(read(source, key).items())[1:4]))
    job = run_job(ExtractDatasetMeanStddevJob(ReturnnConfig({"train": source})))
    frames = np.concatenate(list(read(source).values())).astype(float)
    assert np.loadtxt(job.out_mean_file.get_path()) == pytest.approx(frames.mean(axis=0))
    assert np.loadtxt(job.out_std_dev_file.get_path()) == pytest.approx(frames.std(axis=0))
    assert (job.out_mean.get(), job.out_std_dev.get()) == pytest.approx((frames.mean(), frames.std()))


def test_the_dataset_tools_by_hand(file, tmp_path, capsys):
    vocabulary = {"vocab_file": None, "labels": ["a", "b"], "unknown_label": None}
    text = {"class": "LmDataset", "corpus_file": file("a b\nb\n").get_path(), "orth_vocab": vocabulary}
    assert hdf_dump.main([repr(text), dumped := str(tmp_path / "text.hdf")]) == 0
    assert dump_dataset.main([dumped, "--key=classes", "--type=dump_seq_len", f"--dump_prefix={tmp_path}/"]) == 0
    assert text_of(tmp_path / "seq-lens.txt") == "{\n'line-0': 2,\n'line-1': 1,\n}\n"
    assert dump_dataset.main([dumped, "--key=classes"]) == 0
    assert "seq 0 data: array([0, 1]" in capsys.readouterr().out
    assert dump_dataset.main([dumped]) == hdf_dump.main([repr(text), dumped, "--start_seq=2"]) == 1
    assert "has no key 'data', but classes" in capsys.readouterr().err
