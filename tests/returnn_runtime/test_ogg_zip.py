"""OggZipDataset gives RETURNN's sequences in RETURNN's order, and names what is wrong with a zip file."""

import os
import random
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from corpus_oracle import assert_same, assert_same_as_returnn, walk
from corpus_samples import SUBWORDS, WORDS, order_options, recording, sentence, some, write, write_zip
from vocabulary_audio_oracle import add_noise

from returnn_runtime.datasets import Context, init_dataset, ogg_zip_index
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, FileCache
from returnn_runtime.formats.zip_archive import ZipDirectory
from returnn_runtime.workers import Workers

RAW = {"features": "raw"}
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2]
FORMATS = [("WAV", "PCM_16"), ("WAV", "PCM_24"), ("WAV", "FLOAT"), ("FLAC", "PCM_16"), ("OGG", "VORBIS")]
RECORDINGS = [recording(seed, 700 + 90 * seed, 8000, 1, *kind) for seed, kind in enumerate(FORMATS)]
ENTRIES = [{"text": f"a {name}", "duration": 0.1, "file": f"{name}.wav", "seq_name": f"c/{name}"} for name in "xyz"]


def spec(path, **options):
    return {"class": "OggZipDataset", "path": path, "audio": RAW, "targets": None, **options}


def members(entries=ENTRIES, **files):
    contents = dict.fromkeys("xyz", RECORDINGS[0]) | files
    audio = {f"a/{name}.wav": content for name, content in contents.items() if content is not None}
    return {**audio, "a.txt": entries if isinstance(entries, str | bytes) else repr(entries)}


def read(options, epoch=1, **context):
    with init_dataset(options, context=Context(**context)) as dataset:
        return [{"tag": seq.tag, **seq.features} for seq in dataset.select(epoch)]


@pytest.fixture
def pack(tmp_path):
    return lambda *entries, method=0, **files: write_zip(tmp_path / "a.zip", members(*entries, **files), method)


def random_archives(rng, folder):
    """The options that say where the data is, and its tags."""
    layout = rng.choice(["plain", "plain", "folder", "index", "renamed", "linked"])
    options = some(rng, {"zip_audio_files_have_name_as_prefix": False}, 0.2)
    paths, tags = [], []
    for part in range(1 if layout == "folder" else rng.randint(1, 3)):
        name = f"part{part}" if layout == "index" else "out.ogg"
        entries = [
            {"text": sentence(rng), "duration": rng.randrange(1, 40) / 100, "file": f"ä/{part}-{number}.ogg"}
            | some(rng, {"seq_name": f"corpus/{part}/{number}", "speaker_name": None}, 0.8)
            for number in range(rng.randint(14, 20))
        ]
        tags += [entry.get("seq_name", entry["file"]) for entry in entries]
        prefix = f"{name}/" * options.get("zip_audio_files_have_name_as_prefix", True)
        files = {prefix + entry["file"]: rng.choice(RECORDINGS) for entry in entries}
        files[f"{name}.txt"] = "[\n" + "".join(f"{entry!r},\n" for entry in entries) + "]\n"
        if layout == "folder":
            for file, content in files.items():
                write(folder / file, content)
            (folder / name).mkdir(exist_ok=True)
            return options | {"path": str(folder / name)}, tags
        if layout == "index":
            paths.append(write(folder / f"{name}.txt.gz", files[f"{name}.txt"].replace("cab", "abc")))
        zipped = folder / str(part) / ("new.zip" if layout == "renamed" else f"{name}.zip")
        paths.append(write_zip(zipped, files, rng.choice(METHODS)))
        if layout == "linked":
            os.symlink(paths.pop(), link := str(folder / f"link{part}.zip"))
            paths.append(link)
    naming = {"renamed": {"content_name": "out.ogg"}, "linked": {"resolve_symlink_for_name": True}}
    return options | naming.get(layout, {}) | {"path": paths if paths[1:] else paths[0]}, tags


def random_question(rng, folder, audios):
    options, tags = random_archives(rng, folder)
    optional = {
        "segment_file": write(folder / rng.choice(["segments", "segments.gz"]), "\n".join(["other", *tags[2:]])),
        "fixed_random_subset": rng.choice([0.8, 9, 1000]),
        "fixed_random_subset_seed": 7,
        "epoch_wise_filter": {(1, 2): {"max_mean_len": 15}, (2, None): {"max_mean_len": 19}},
        "targets_post_process": rng.choice([str.upper, "lowercase", ["get_remove_chars('-b')", "lowercase"]]),
        "seq_list_filter_file": write(folder / "filter", "\n".join(tags[:-2])),
    }
    options |= some(rng, optional) | order_options(rng)
    words = {"vocab_file": None, "labels": WORDS, "unknown_label": "<unk>", "seq_postfix": [0]}
    options["targets"] = rng.choice([None, words, SUBWORDS, {"class": "Utf8ByteTargets"}])
    starts = [{"epoch": rng.randint(1, 7)}, {"epoch": 1}, {"epoch": 3, "seq_order": [5, 0, 5]}]
    if "fixed_random_subset" not in options:
        starts.append({"epoch": 2, "seq_list": rng.sample(tags[2:], 4)})
    return "walk", spec(**options, audio=rng.choice(audios)), starts


def test_sequences_and_orders_equal_returnns(real_returnn, tmp_path):
    noisy = RAW | {"pre_process": add_noise, "peak_normalization": False, "sample_rate": 8000}
    rng, audios = random.Random(0), [None, RAW, RAW | {"num_channels": 1}, noisy]
    questions = [random_question(rng, tmp_path / str(number), audios) for number in range(60)]
    assert_same_as_returnn(questions, tmp_path, real_returnn)


def test_features_equal_returnns(real_returnn, tmp_path):
    folders = [real_returnn, real_returnn.with_name("originals")]
    if not any((folder / "librosa").is_dir() for folder in folders):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("librosa is not installed beside RETURNN")
    rng, audios = random.Random(1), [{}, {"features": "log_mel_filterbank", "pre_process": add_noise, "join_frames": 2}]
    questions = [random_question(rng, tmp_path / str(number), audios) for number in range(5)]
    assert_same_as_returnn(questions, tmp_path, *folders, tolerance=1e-5)


def test_an_epoch_replays_here_and_in_workers(pack):
    entries = [entry | {"text": "abba cab abab"} for entry in ENTRIES * 3]
    options = spec(pack(entries), audio=RAW | {"pre_process": add_noise}, targets=SUBWORDS, seq_ordering="random")
    first, second, again = walk(options, [{"epoch": 1}, {"epoch": 2}, {"epoch": 1}])["epochs"]
    assert_same(again, first)
    for key in ("data", "classes"):
        assert not all(np.array_equal(one[key], other[key]) for one, other in zip(first[:-1], second[:-1], strict=True))
    spread = {"class": "MultiProcDataset", "dataset": options, "num_workers": 2}
    with Workers(1) as workers:
        assert_same(seqs := read(spread, workers=workers), read(spread))
    assert [seq["tag"] for seq in seqs] == [seq["tag"] for seq in first[:-1]]


@pytest.mark.parametrize("is_wide", [False, True])
def test_members_are_those_that_zipfile_wrote(tmp_path, monkeypatch, is_wide):
    if is_wide:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 150)
    rng, path = random.Random(0), tmp_path / "a.zip"
    contents = {f"{rng.choice(WORDS)}/{n}": rng.randbytes(rng.randrange(9)) * rng.randrange(60) for n in range(80)}
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = b"a comment"
        for name, content in contents.items():
            (info := zipfile.ZipInfo(name)).extra = rng.choice([b"", b"\x55\x54\x04\x00PK\1\2"])
            info.comment = b"PK\1\2"
            archive.writestr(info, content, rng.choice(METHODS))
    assert (b"PK\6\6" in path.read_bytes()) == is_wide
    for front in (b"", b"#!/bin/sh\n"):
        with open(write(path, front + path.read_bytes()), "rb") as file:
            found = ZipDirectory(file, "a.zip").find(name.encode() for name in [*contents, "語"])
            assert [found.read(number) for number in range(80)] == list(contents.values())
        assert np.flatnonzero(np.any(list(found.faults.values()), axis=0)).tolist() == [80]


def test_names_from_older_programs_are_found(tmp_path):
    path = Path(write_zip(tmp_path / "a.zip", members([ENTRIES[0] | {"file": "ää.wav"}], QQ=RECORDINGS[0])))
    assert len(read(spec(write(path, path.read_bytes().replace(b"a/QQ.wav", "a/ää.wav".encode("cp437")))))) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_zip_damaged_anywhere_is_named_or_gives_the_same(pack, method):
    path = Path(pack(method=method, **dict.fromkeys("xyz", recording(samples=30))))
    whole, expected, refused = path.read_bytes(), read(spec(path)), 0
    for at in range(0, len(whole), 5):
        for content in (whole[:at], *(whole[:at] + fill * 4 + whole[at + 4 :] for fill in (b"\0", b"\xff"))):
            try:
                assert_same(read(spec(write(path, content))), expected)
            except DataError as error:
                refused += 1
                assert "a.zip" in str(error)
    assert refused > len(whole) // 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (RECORDINGS[4][:-9], "cut short"),
        (b"not audio" * 9, "not WAV, FLAC, Ogg"),
        (recording(channels=2), "expected 1 channel"),
        (recording(rate=44100), "44100 Hz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_audio_that_does_not_fit_is_named_with_zip_member_and_tag(pack, content, message):
    with pytest.raises(DataError, match=f"a.zip, 'a/y.wav'.*'c/y'.*{message}"):
        read(spec(pack(y=content), audio=RAW | {"sample_rate": 8000}))


def test_stereo_is_kept_if_asked_for(pack):
    with init_dataset(spec(pack(x=recording(channels=2)), audio=RAW | {"num_channels": 2})) as dataset:
        assert dataset.get_corpus_seq(0).features["data"].shape == (800, *dataset.get_data_shape("data")) == (800, 2, 1)


def test_a_missing_member_is_named_at_the_start_unless_it_is_not_needed(pack, tmp_path):
    path, listed = pack(y=None), write(tmp_path / "listed", "\ufeffc/x\r\n\r\nc/z \r\n")
    with pytest.raises(DataError, match=r"a.zip, 'a/y.wav': the file of sequence 'c/y' is missing"):
        init_dataset(spec(path))
    assert len(read(spec(path, audio=None))) == 3
    for option in ("segment_file", "seq_list_filter_file"):
        assert [seq["tag"] for seq in read(spec(path, **{option: listed}))] == ["c/x", "c/z"]
    with init_dataset(spec(path, seq_list_filter_file=listed)) as dataset, pytest.raises(DataError, match="missing"):
        dataset.get_corpus_seq(1)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([ENTRIES[0], "y"], "entry 2 must be a dict"),
        ([ENTRIES[0], ENTRIES[1] | {"text": None}], "entry 2 needs a string under 'text'"),
        ([ENTRIES[0] | {"text": "\ud800"}], "entry 1 needs valid Unicode"),
        ([ENTRIES[0] | {"seq_name": 7}], "entry 1 needs a string under 'seq_name'"),
        ([{"text": "", "duration": 1.0, "seq_name": "c/x"}], "entry 1 needs a string under 'file'"),
        *(([ENTRIES[0] | {"duration": bad}], "entry 1 needs a number") for bad in ("1,5", None, np.nan, 10**400)),
        ({"text": "a"}, "must hold a list"),
        ("[\n{'text': 'a',", "line 2"),
        ("[open('ran', 'w')]", "expected plain data"),
    ],
)
def test_a_malformed_index_is_named_at_the_start(pack, index, message):
    with pytest.raises(DataError, match=f"a.zip, 'a.txt'.*{message}"):
        init_dataset(spec(pack(index)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_is_read_as_people_save_it(pack, encoding):
    expected, saved = read(spec(pack())), repr(ENTRIES).replace("}, ", "},\r\n\r\n").replace("0.1", "1")
    assert_same(read(spec(pack(saved.encode(encoding)))), expected)


def test_a_large_index_is_the_same_wherever_it_is_cut(pack, monkeypatch):
    lines = [f"{entry!r},\n" for entry in ENTRIES * 3]
    lines[4] = "{'text': '''a},\n''', 'more': [{},\n{}], 'duration': 1.0, 'file': 'x.wav'},\n"
    index = "".join(["[\n", *lines, "]\n"])
    expected = read(spec(pack(index)))
    assert [str(seq["raw"]) for seq in expected[3:6]] == ["a x", "a},\n", "a z"]
    for size in range(1, len(index), 23):
        monkeypatch.setattr(ogg_zip_index, "_PIECE_BYTES", size)
        assert_same(read(spec(pack(index))), expected)
        for damaged, message in [(index[:-2] + "{},\n]", "entry 10 needs"), (index[:-2] + "{:},\n]", "line 13")]:
            with pytest.raises(DataError, match=message):
                init_dataset(spec(pack(damaged)))


def test_an_index_alone_gives_text(tmp_path):
    index = write(tmp_path / "a.txt.gz", repr([{"text": "", "duration": 1.0, "seq_name": "c/x"}]))
    assert_same(read(spec(index, audio=None)), [{"tag": "c/x", "orth": np.zeros(0, "uint8"), "raw": np.array("")}])


def test_absurd_expansion_is_refused_whether_stated_or_not(pack):
    path = Path(pack(method=zipfile.ZIP_DEFLATED, y=bytes(100_000)))
    whole, stated = path.read_bytes(), struct.pack("<I", 100_000)
    for size, message in [(70 << 20, "250 times its size"), (3 << 30, "limit of 2,000,000,000 bytes")]:
        with pytest.raises(DataError, match=f"'c/y' expands to more than .*{message}"):
            init_dataset(spec(write(path, whole.replace(stated, struct.pack("<I", size)))))
    with pytest.raises(DataError, match="'c/y' is damaged"):
        read(spec(write(path, whole.replace(stated, struct.pack("<I", 100)))))


def test_a_name_never_leads_out_of_a_folder(tmp_path):
    outside = write(tmp_path / "outside.wav", RECORDINGS[0])
    (tmp_path / "data/a").mkdir(parents=True)
    for file, has_prefix in [("../../outside.wav", True), ("../outside.wav", False), (outside, False)]:
        write(tmp_path / "data/a.txt", repr([ENTRIES[0] | {"file": file}]))
        with pytest.raises(DataError, match="'c/x' may lie outside the folder"):
            init_dataset(spec(tmp_path / "data/a", zip_audio_files_have_name_as_prefix=has_prefix))


def test_options_that_cannot_work_are_refused_by_name(pack, tmp_path):
    path, index = pack(), write(tmp_path / "b.txt.gz", repr(ENTRIES))
    for options, error, message in [
        ({"path": []}, ConfigError, "`path`"),
        ({"path": f"{path}x"}, DataError, "a.zipx does not exist"),
        ({"path": [path, index]}, ConfigError, "b.txt.gz must be the only index for a b.zip"),
        ({"path": write_zip(tmp_path / "b.zip", members())}, DataError, "'b.txt'.*missing.*'a.txt'.*content_name"),
        ({"path": write_zip(tmp_path / "1/a.zip", members(), zipfile.ZIP_LZMA)}, DataError, "method other than"),
        ({"path": write_zip(tmp_path / "2/a.zip", members([]))}, DataError, "no sequences"),
        ({"content_name": ["a", "b"]}, ConfigError, "content_name"),
        ({"segment_file": write(tmp_path / "segments", "")}, DataError, "segments has none.*'c/x'"),
        ({"fixed_random_subset": 0.1}, ConfigError, "fixed_random_subset"),
        ({"fixed_random_subset": 1.0}, ConfigError, "fixed_random_subset"),
        ({"targets": "bpe"}, ConfigError, "`targets`"),
        ({"targets": {"vocab_file": None, "labels": ["a"], "unknown_label": None}}, DataError, "a.zip.*'c/x'.*'x'"),
        ({"targets_post_process": "english_cleaners"}, ConfigError, "english_cleaners"),
        ({"segments": "x"}, ConfigError, "'segments'"),
    ]:
        with pytest.raises(error, match=message):
            read(spec(path) | options)


def test_a_cached_zip_is_read_from_its_copy_and_named_by_its_source(pack, tmp_path):
    for options in (spec(path := pack(z=b""), use_cache_manager=True), spec([CachedFile(path)])):
        with init_dataset(options, file_cache=FileCache(cache_directory=str(tmp_path / "cache"))) as dataset:
            Path(path).write_bytes(b"")
            assert dataset.get_corpus_seq(0).features["data"].shape == (700, 1)
            with pytest.raises(DataError, match=f"^{path}, 'a/z.wav'"):
                dataset.get_corpus_seq(2)
        pack(z=b"")


def test_audio_and_text_need_no_heavy_library():
    script = "import sys, returnn_runtime.datasets.ogg_zip, returnn_runtime.datasets.lm; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], check=True, timeout=60, capture_output=True, text=True)
    assert not {"torch", "h5py", "soundfile", "sentencepiece"} & set(imported.stdout.split())
