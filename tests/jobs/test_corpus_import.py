"""Corpora from manifests, Kaldi directories and LibriSpeech's layout."""

import json
import os

import pytest
from speech_samples import SAVED_AS, text_of, tone, write_audio
from tasks import run_job

from jobs.corpus import KaldiToCorpusJob, LibriSpeechToCorpusJob, ManifestToCorpusJob
from jobs.lib.corpus import open_corpus
from returnn_runtime.errors import DataError
from sisyphus import tk

CSV = 'audio,text,speaker,start,end\na.wav,"NA, null",al,0.25,0.5\nsub/b c.flac,größer,NA,,\na.wav,007,al,0.5,1\n'
EXPECTED = [
    ("corpus/a/1", "a.wav", "NA, null", "al", 0.25, 0.5),
    ("corpus/a/2", "a.wav", "007", "al", 0.5, 1.0),
    ("corpus/sub_b_c/1", "b c.flac", "größer", "NA", 0.0, 0.3333),
]
ROWS = [
    {"audio_filepath": "a.wav", "text": "NA, null", "speaker": "al", "offset": 0.25, "duration": 0.25},
    {"audio_filepath": "sub/b c.flac", "text": "größer", "speaker": "NA", "offset": None, "duration": 333},
    {"Text": "007", "audio_filepath": "a.wav", "speaker": "al", "offset": 0.5, "duration": 0.505, "more": [1]},
]
MANIFESTS = {
    "title and blank rows": "My recordings, 2024\n,,,,\n" + CSV.replace("\nsub", "\n\n,,,,\nsub") + "\n\n",
    "header case": CSV.replace("audio,text,speaker,start,end", '"File Name", TRANSCRIPT ,SpeakerID,Start (s),End'),
    "repeated header": CSV.replace("\nsub", "\naudio,text,speaker,start,end\nsub"),
    "backslashes": CSV.replace("/", "\\"),
    "semicolons": "sep=;\naudio;text;speaker;start;end\na.wav;NA, null;al;0,25;0,5\nsub/b c.flac;größer;NA;;\n"
    "a.wav;007;al;0,5;1,000\n",
    "tabs": CSV.replace(",", "\t").replace("NA\t null", "NA, null"),
    "json lines": "\n\n".join(map(json.dumps, ROWS)),
}


@pytest.fixture(autouse=True)
def audio(tmp_path):
    write_audio(tmp_path / "a.wav", tone(1))
    write_audio(tmp_path / "sub/b c.flac", tone(1 / 3, rate=44100), 44100)


def segments(job):
    with open_corpus(run_job(job).out_corpus) as corpus:
        return [
            (
                each.fullname(),
                os.path.basename(each.recording.audio),
                each.orth,
                each.speaker_name,
                each.start,
                each.end,
            )
            for each in corpus.segments()
        ]


@pytest.mark.parametrize("form", [*SAVED_AS, *MANIFESTS])
def test_a_manifest_reads_alike_however_it_was_saved(file, form):
    job = ManifestToCorpusJob(file(SAVED_AS[form](CSV) if form in SAVED_AS else MANIFESTS[form]))
    assert segments(job) == EXPECTED
    assert text_of(job.out_segments).split() == [row[0] for row in EXPECTED]
    assert (job.out_num_segments.get(), job.out_hours.get()) == (3, 0.0003)


def test_own_column_names_another_folder_and_quotes_in_a_tsv(file, tmp_path):
    manifest = file('clip\tid\twords\ttext\na.wav\tu 1\t"he said\tx\na.wav\tu2\tso" there\tx\n', "lists/m.tsv")
    columns = {"audio": "Clip", "text": "words"}
    job = ManifestToCorpusJob(manifest, name="n", audio_dir=tk.Path(str(tmp_path)), columns=columns)
    assert [(row[0], row[2]) for row in segments(job)] == [("n/a/u_1", '"he said'), ("n/a/u2", 'so" there')]
    with pytest.raises(ValueError, match="has 'txt'"):
        ManifestToCorpusJob(manifest, columns={"txt": "words"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.wav,hello\n", "no header names one of audio"),
        ("audio,text\n", "has no utterances"),
        ("audio,text\na.wav,hello, world\n", "line 2 has 3 cells, but the header has 2"),
        ("audio,text\n\na.wav\n", "line 3 has 1 cells"),
        ('audio,text\na.wav,"open\nb.wav,x\n', "line 2: unexpected end of data"),
        ("audio,path,text\n", "both 'audio' and 'path' could be the audio"),
        ("audio,text\ngone.wav,x\n", r"line 2: there is no file .*gone\.wav"),
        ("audio,text\nm.csv,x\n", r"line 2: .*m\.csv is empty or damaged"),
        ("audio,text\na.wav,x\na.wav,y\n", "line 3 repeats the utterance of .*line 2"),
        ("audio,text,end\na.wav,x,16000\n", "line 2: 0 to 16000 s is empty or not inside"),
        ("audio,text,end\na.wav,x,0:01\n", "line 2: end must be a number of seconds"),
        ("audio\ttext\tend\na.wav\tx\t1,000\n", "may mark decimals or thousands"),
        ("audio,text\na.wav,x\x01\n", "line 2: the character '.x01' is not text"),
        ('{"audio": "a.wav", "text": null}', "line 1 needs a string or number under one of text"),
        ('{"audio": "a.wav", "text": "x"}\n{"audio"', "line 2 is not one whole JSON object"),
    ],
)
def test_a_faulty_manifest_is_named(file, text, message):
    with pytest.raises(DataError, match=rf"m\.csv.*{message}"):
        run_job(ManifestToCorpusJob(file(text, "m.csv")))


KALDI = {
    "wav.scp": "ra ../a.wav\nrb\t../sub/b c.flac\n",
    "text": "u1 NA  null\n\nu2\nu3 more\n",
    "segments": "u1 ra 0 0.5\nu2 rb 0.1 -1\nu3 ra 0.5 1.0\n",
    "utt2spk": "u1 al\nu2 bo\nu3 al\n",
    "spk2gender": "al f\n",
}


def kaldi(file, files, save=str.encode):
    paths = [file(save(text), f"data/{name}") for name, text in files.items()]
    return KaldiToCorpusJob(tk.Path(os.path.dirname(paths[0])), name="k")


@pytest.mark.parametrize("form", ["plain", "utf-16"])
def test_kaldi_with_segments(file, form):
    job = kaldi(file, KALDI, SAVED_AS[form])
    assert segments(job) == [
        ("k/ra/u1", "a.wav", "NA null", "al", 0, 0.5),
        ("k/ra/u3", "a.wav", "more", "al", 0.5, 1),
        ("k/rb/u2", "b c.flac", "", "bo", 0.1, 0.3333),
    ]
    assert "<gender>female</gender>" in text_of(job.out_corpus)


def test_kaldi_with_whole_files(file):
    job = kaldi(file, {"wav.scp": "u flac -c -d -s ../a.wav |\n", "text": "u hi\n"})
    assert segments(job) == [("k/u/u", "a.wav", "hi", None, 0, 1)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wav.scp": "ra touch ran |\n"}, "wav.scp, line 1: .* commands are not run"),
        ({"text": "u1 a\nu2 b\n"}, "text lacks 1 utterances, such as 'u3'"),
        ({"text": "u1 a\nu1 b\n"}, "text, line 2: 'u1' is there twice"),
        ({"text": "u9 a\n"}, "'u9' is not in .*segments"),
        ({"segments": "u1 rz 0 1\n"}, "expected a recording of wav.scp"),
        ({"utt2spk": "u2 bo\n"}, "'u1' has no speaker"),
    ],
)
def test_a_faulty_kaldi_directory_is_named(file, change, message):
    with pytest.raises(DataError, match=message):
        run_job(kaldi(file, KALDI | change))


def test_librispeech(file, tmp_path):
    for name in ("84/7/84-7-0000", "84/7/84-7-0001", "19/3/19-3-0000"):
        write_audio(tmp_path / f"dev/{name}.flac", tone(0.5))
    file("84-7-0000 A B\n84-7-0001 C\n", "dev/84/7/84-7.trans.txt")
    with pytest.raises(DataError, match=r"no \*\.trans\.txt has a line for 19-3-0000\.flac"):
        run_job(job := LibriSpeechToCorpusJob(tk.Path(str(tmp_path / "dev")), name="dev"))
    file("19-3-0000 D\n", "dev/19/3/19-3.trans.txt")
    assert [(row[0], *row[2:4]) for row in segments(job)] == [
        ("dev/19-3-0000/19-3-0000", "D", "19"),
        ("dev/84-7-0000/84-7-0000", "A B", "84"),
        ("dev/84-7-0001/84-7-0001", "C", "84"),
    ]
