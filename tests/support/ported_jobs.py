"""Runs the same jobs from `jobs` or from `i6_core`, and prints their ids, signatures and outputs.

Usage: ported_jobs.py PACKAGE FOLDER, where FOLDER has the files that `write_inputs` makes.
"""

import gzip
import importlib
import inspect
import json
import os
import pickle
import sys
import zipfile
from pathlib import Path

from speech_samples import TRANSCRIPTS, text_of, write_corpus
from tasks import run_job

from jobs.lib.corpus import open_corpus
from sisyphus import tk

MODULES = """
    corpus.convert corpus.filter corpus.segments corpus.transform recognition.scoring returnn.config returnn.dataset
    returnn.hdf returnn.oggzip returnn.search returnn.vocabulary text.convert text.processing tools.download tools.git
    tools.parameter_tuning text.label.sentencepiece.apply text.label.sentencepiece.train text.label.sentencepiece.vocab
"""

INPUTS = "beam best corpus.xml ctm lexicon names other packed.gz pieces.model stm tags text tidy vocabulary"

RUN = """
SegmentCorpusJob(corpus, 3)
SplitSegmentFileJob(tags, 2)
ShuffleAndSplitSegmentsJob(text)
ShuffleAndSplitSegmentsJob(text, {"train": 0.9, "dev": 0.1}, shuffle=False)
ShuffleAndSplitSegmentsJob(text, {"z": 0.3, "a": 0.45, "m": 0.25}, shuffle_seed=7, zip_output=True)
FilterCorpusBySegmentsJob(corpus, tags)
FilterCorpusBySegmentsJob(corpus, [tags, names], compressed=True, invert_match=True, delete_empty_recordings=True)
FilterCorpusBySegmentDurationJob(corpus, 0.6, 1.0, delete_empty_recordings=True)
FilterSegmentsByListJob({1: tags, 2: names}, ["c/a/2"])
FilterSegmentsByListJob({1: tags}, names, invert_match=True)
FilterSegmentsByRegexJob({1: tags}, "c/a", invert_match=True)
CorpusToTxtJob(corpus)
CorpusToTxtJob(corpus, tags, gzip=True)
CorpusToTextDictJob(corpus)
CorpusToTextDictJob(corpus, segment_file=packed, invert_match=True, gzip=True)
CorpusToStmJob(corpus)
CorpusToStmJob(corpus, non_speech_tokens=["[noise]"], punctuation_tokens=",.", name="x", tag_mapping=labels)
CorpusReplaceOrthFromTxtJob(corpus, tags, tags)
CorpusReplaceOrthFromReferenceCorpus(corpus, corpus)
MergeCorporaJob([corpus, other], "all")
MergeCorporaJob([other, other], "all", MergeStrategy.FLAT)
MergeCorporaJob([corpus, other], "all", MergeStrategy.CONCATENATE)
MergeCorporaJob([corpus, other], "all", MergeStrategy.MERGE_RECURSIVE)
PipelineJob([text, tags], ["tr a-z A-Z", "awk '{{print $1}}'"], zip_output=True, check_equal_length=True)
PipelineJob(text, [], mini_task=True)
ConcatenateJob([text, tags])
ConcatenateJob([tags, names], zip_out=False, out_name="both")
HeadJob(text, 3, zip_output=False)
HeadJob(text, ratio=0.25)
TailJob(text, 4)
SetDifferenceJob(text, names, gzipped=True)
SplitTextFileJob(text, 25, 60)
TakeNRandomLinesJob(text, 7, seed=3)
WriteToTextFileJob({"a": 1, "b": [tags]})
WriteToTextFileJob(["a", 2], out_name="list")
WriteToCsvFileJob({"a": ["b c", 'd"'], "e": "f,g"}, delimiter=",")
TextDictToTextLinesJob(best)
TextDictToStmJob(best, remove_non_speech_tokens=["[noise]"], remove_punctuation_tokens="@", seg_length_time=2.5)
SearchBPEtoWordsJob(best)
SearchBPEtoWordsJob(beam, output_gzip=True)
SearchOutputRawReplaceJob(beam, [("@@ ", "-"), ("-", "+")])
SearchRemoveLabelJob(best, remove_label="the")
SearchRemoveLabelJob(beam, remove_label={"a", "b"})
SearchCollapseRepeatedLabelsJob(beam)
SearchTakeBestJob(beam)
SearchBeamJoinScoresJob(beam)
SearchWordsToCTMJob(best, corpus)
SearchWordsToCTMJob(best, corpus, filter_tags=False)
SearchWordsDummyTimesToCTMJob(best, seg_length_time=3.0)
ScliteJob(stm, ctm, sctk_binary_path=sctk)
ScliteJob(stm, ctm, cer=True, sort_files=True, sctk_binary_path=sctk, precision_ndigit=None)
GetOptimalParametersAsVariableJob(parameters=[(1, "a"), (2, "b"), (3, "c")], values=[5.0, 1.5, 1.5], mode="minimize")
ReturnnVocabFromPhonemeInventory(lexicon)
ReturnnVocabFromPhonemeInventory(lexicon, blacklist={"[SIL]"})
TrainSentencePieceJob(text, vocab_size=30, model_type=SentencePieceType.BPE, additional_options={"minloglevel": 2})
ExtractSentencePieceVocabJob(pieces)
ApplySentencepieceToTextJob(text_file=tags, sentencepiece_model=pieces, enable_unk=False)
BlissToPcmHDFJob(corpus)
BlissToPcmHDFJob(corpus, tags, "float32", BlissToPcmHDFJob.PickNth(0), rounding=RASR, round_factor=4)
BlissToOggZipJob(tidy, no_audio=True, **tools)
BlissToOggZipJob(tidy, tags, no_audio=True, **tools)
ReturnnDumpHDFJob(dataset, start_seq=1, end_seq=3, epoch=2, **tools)
ReturnnDumpHDFJob({"class": "LmDataset", "corpus_file": text, "orth_vocab": words}, **tools)
ExtractDatasetMeanStddevJob(ReturnnConfig({"backend": "torch", "train": dataset}), **tools)
"""

# These would need the internet, FFmpeg or TensorFlow in i6_core.
ONLY_MADE = """
DownloadJob("https://example.invalid/a.txt")
DownloadJob("https://example.invalid/a.txt", "b.txt", checksum="0" * 64)
CloneGitRepositoryJob("https://example.invalid/a", commit="abc")
CloneGitRepositoryJob("https://example.invalid/a", "main", None, "there", True, ["a"], ["diff"])
ReturnnComputeWERJob(best, best, **tools)
BlissToOggZipJob(corpus, raw_sample_rate=8000, no_conversion=True, **tools)
BlissToPcmHDFJob(corpus, multi_channel_strategy=BlissToPcmHDFJob.TrackBasedStrategy(), target_sampling_rate=16000)
"""


def write_inputs(folder):
    import sentencepiece

    with open_corpus(write_corpus(folder)) as corpus:
        corpus.dump(folder / "tidy")  # RETURNN keeps the order and the spelling of numbers that a file has
    sentences = [f"{'abcdef'[n % 6]} cat {'saw' if n % 4 else 'had'} {n} dogs\n" for n in range(60)]
    beam = [(-1.5, "a a@@ b"), (-0.25, "b"), (-0.25, "c c"), (-2.0, "b"), (float("-inf"), "")]
    heard = ["the c@@ at dog", "[noise] größer its", "", "the the dog", "[noise]"]
    segments = '<segment name="new" start="1.6" end="1.7"><orth>more</orth></segment>'
    phonemes = "".join(f"<phoneme><symbol>{symbol}</symbol></phoneme>" for symbol in ("b", "[SIL]", "ä"))
    files = {
        "other": f'<corpus name="d"><recording name="n" audio="/n.wav">{segments}</recording></corpus>',
        "tags": "c/a/2\nc/sub/late/only\nc/a/1\n",
        "names": "quiet\nc/a/1\n",
        "text": "".join(sentences),
        "vocabulary": "\n".join(sorted({word for line in sentences for word in line.split()})),
        "best": repr(dict(zip(reversed(TRANSCRIPTS), reversed(heard), strict=True))),
        "beam": repr({"z": beam, "c/r/p#q": beam[:2]}),
        "lexicon": f"<lexicon><phoneme-inventory>{phonemes}</phoneme-inventory></lexicon>",
        "stm": "a 1 s 0.00 2.00 one two three\nb 1 s 0.00 1.00 four five six seven\n",
        "ctm": "".join(f"{name} 1 0.{n} 0.1 {word} 0.99\n" for n, (name, word) in enumerate(SPOKEN)),
    }
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    (folder / "packed.gz").write_bytes(gzip.compress(files["tags"].encode()))
    sentencepiece.SentencePieceTrainer.train(
        input=folder / "text", model_prefix=folder / "pieces", vocab_size=28, model_type="bpe", minloglevel=2
    )


SPOKEN = [("a", "one"), ("a", "too"), ("a", "three"), ("a", "oh"), ("b", "four"), ("b", "seven")]


def content_of(path):
    import h5py
    import numpy as np

    name = os.path.basename(path.get_path())
    if os.path.isdir(path.get_path()):
        return sorted(os.listdir(path))
    if isinstance(path, tk.Variable):
        value = path._read() if name != "std_dev_var" else eval(text_of(path.get_path()), {"np": np})
        return round(float(value), 4) if name.endswith("_var") else value
    if name in ("mean", "std_dev"):
        return np.loadtxt(path.get_path()).round(4).tolist()
    if name.endswith(".pkl"):
        return list(pickle.loads(Path(path).read_bytes()).items())
    if name.endswith(".model"):
        from returnn_runtime.vocabulary import SentencePieces

        return SentencePieces(model_file=path).labels
    if name.endswith(".zip"):
        return zipfile.ZipFile(path).read("out.ogg.txt").decode()
    if name.endswith(".hdf"):
        with h5py.File(path) as file:
            file.visit((names := []).append)
            arrays = {name: file[name][...] for name in names if isinstance(file[name], h5py.Dataset)}
            tags = [bytes(tag).decode() for tag in arrays.pop("seqTags")]
            sizes = (
                {key: size.tolist() for key, size in file["targets/size"].attrs.items()}
                if "targets/size" in file
                else {}
            )
            lengths = arrays.pop("seqLengths")[:, : len(sizes) + ("inputs" in file)].tolist()
            data = {
                name: [str(each.tolist()), each.dtype.str if each.dtype.kind != "S" else ""]
                for name, each in arrays.items()
                if each.size
            }
            return [tags, sizes, lengths, data, int(file.attrs["inputPattSize"])]
    return text_of(path)


def make_jobs(package, folder, root):
    """By their calls. No id depends on where the files are."""
    names = {}
    for module in MODULES.split():
        names |= vars(importlib.import_module(f"{package}.{module}"))
    names |= {name.partition(".")[0]: tk.Path(f"{folder}/{name}", hash_overwrite=name) for name in INPUTS.split()}
    names |= {
        "labels": [(("t", "tagged", "those in the file"), {1: names["tags"]})],
        "sctk": tk.Path("/usr/lib/sctk/bin"),
        "RASR": names["BlissToPcmHDFJob"].RoundingScheme.rasr_compatible,
        "dataset": {"class": "Task12AXDataset", "num_seqs": 6},
        "words": {"vocab_file": names["vocabulary"], "unknown_label": None},
        "tools": {
            "returnn_python_exe": tk.Path(sys.executable, hash_overwrite="PYTHON"),
            "returnn_root": tk.Path(root, hash_overwrite="ROOT"),
        },
    }
    return {call: eval(call, names) for call in (RUN + ONLY_MADE).splitlines() if call}


def main(package, folder, root):
    facts = {}
    for call, job in make_jobs(package, folder, root).items():
        parameters = inspect.signature(job.__init__).parameters.values()
        facts[call] = {
            "id": job.job_id().partition("/")[2],
            "parameters": [(each.name, each.kind) for each in parameters],
            "attributes": sorted(name for name in vars(job) if name.startswith("out")),
            "outputs": dict.fromkeys(job._sis_outputs),
        }
        if call in RUN.splitlines():
            facts[call]["outputs"] = {name: content_of(path) for name, path in run_job(job)._sis_outputs.items()}
    Path("facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
