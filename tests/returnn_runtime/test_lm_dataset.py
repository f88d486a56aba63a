"""LmDataset gives RETURNN's sequences in RETURNN's order, from text as people save it."""

import json
import pickle
import random
import resource
from pathlib import Path

import numpy as np
import pytest
from corpus_oracle import assert_same, assert_same_as_returnn, walk
from corpus_samples import SUBWORDS, WORDS, bliss_corpus, bliss_lexicon, order_options, sentence, some, write

from returnn_runtime.datasets import init_dataset, lm_corpus
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, FileCache

ODD_WORDS = [*WORDS, "", "\t", "\u00a0", "(a)", "{}", "a[b]c", "[a b]", "[[a]b]", "[a][b]", "]", "[ß", "a\rb", "_", "x"]
SPECIALS = ["<s>", "[END]", "[UNKNOWN]", "_"]
LEXICON = {"[SILENCE]": ["si"], "a": ["A", "E I"], "ab": ["A B", "E B", "A si B"], "b": ["B"], "ä": ["E"], "": ["si"]}
BYTES = {"class": "Utf8ByteTargets"}
LINES = ["ab NA", "null", "ä 語 \u0a0d a", "<s> a </s>"]


def spec(corpus, **options):
    has_ids = options.keys() & {"orth_symbols_file", "orth_symbols_map_file", "phone_info"}
    return {"class": "LmDataset", "corpus_file": corpus, **({} if has_ids else {"orth_vocab": BYTES}), **options}


def read(options, epoch=1):
    with init_dataset(options) as dataset:
        return {seq.tag: seq.features["data"].tolist() for seq in dataset.select(epoch)}


def as_bytes(lines):
    return {f"line-{number}": list(line.encode()) for number, line in enumerate(lines)}


def symbol_options(rng, folder):
    is_by_word = rng.random() < 0.5
    pieces = [*WORDS[:-1], "[B]c", "[A B]", "[[A]B]", "[A]", "b"] if is_by_word else [*"abcäNl[] ", "[B]", "[A B]"]
    symbols = [*SPECIALS, *pieces, "[NOISE]", "[SS", *(f"w{number}" for number in range(rng.choice([0, 0, 150, 300])))]
    rng.shuffle(symbols)
    ids = {symbol: index for index, symbol in enumerate(symbols)} | {"x": 1}
    pairs = "".join(f"{symbol.replace(' ', '+')}\t{index}\n" for symbol, index in ids.items())
    files = [("orth_symbols_file", "list", "\n".join(symbols)), ("orth_symbols_map_file", "map.pkl", pickle.dumps(ids))]
    files += [("orth_symbols_map_file", "dict", repr(ids))] + [("orth_symbols_map_file", "pairs", pairs)] * is_by_word
    option, name, content = rng.choice(files)
    replacements = {"NA": "ab [a] b", "null": ""} if is_by_word else {"A": "ab[b]", "u": "", "語": ""}
    parsing = {"prefix": ["<s>"], "remove_chars": "-'", "upper_case_special": False, "postfix": []}
    optional = {
        "word_end_symbol": "_",
        "seq_end_symbol": rng.choice([None, "<s>"]),
        "unknown_symbol": rng.choice([None, "<s>"]),
        "orth_replace_map_file": rng.choice(["", write(folder / "replace", json.dumps(replacements))]),
        "parse_orth_opts": some(rng, parsing | {"square_brackets_for_specials": False}),
        "error_on_invalid_seq": False,
    }
    options = some(rng, optional, 0.4) | {option: write(folder / name, content), "word_based": is_by_word}
    if options.get("seq_end_symbol", True) and "postfix" not in options.get("parse_orth_opts", ()):
        options |= {"add_delayed_seq_data": True, "delayed_seq_data_start_symbol": "<s>"}
    return options | {"auto_replace_unknown_symbol": True}


def phone_info(rng, folder):
    optional = {
        "phoneme_vocab_file": write(folder / "phonemes", "si\nI\nE\nB\nA\nunused\n"),
        "allo_num_states": 1,
        "allo_context_len": 0,
        "silence_lemma_orth": "b",
        "extra_begin_lemma": {"phons": [{"phon": "I"}]},
        "extra_end_lemma": {"phons": [{"phon": "I I"}, {"phon": "E"}]},
        "phon_pick_strategy": "first",
        **dict.fromkeys(["repetition", "silence_repetition"], rng.choice([0.0, 0.3])),
    }
    chances = ["silence_beginning", "silence_between_words", "silence_end", "extra_begin_lemma", "extra_end_lemma"]
    optional |= {f"add_{name}": rng.choice([0.0, 0.5, 1.0]) for name in chances}
    return some(rng, optional, 0.5) | {"lexicon_file": write(folder / "lexicon.xml.gz", bliss_lexicon(LEXICON))}


def random_question(rng, folder):
    kind, words = rng.choice(["symbols", "symbols", "symbols", "vocab", "sampled", "phones"]), ODD_WORDS
    options = order_options(rng) | some(rng, {"tag_prefix": "n", "dtype": "int64", "skip_empty_lines": False})
    if kind == "phones":
        options["phone_info"], words = phone_info(rng, folder), ["a", "ab", "ä", "a-b", "b/a-ab", "a-", ""]
    elif kind == "symbols":
        options |= symbol_options(rng, folder) | some(rng, {"orth_post_process": rng.choice([str.title, "lowercase"])})
    elif kind == "vocab":
        options["orth_vocab"] = rng.choice([BYTES, {"vocab_file": None, "labels": WORDS, "unknown_label": "<unk>"}])
    else:  # RETURNN seeds a vocabulary here only once, with 0
        options |= {"orth_vocab": SUBWORDS, "fixed_random_seed": 0}
    files, lists = [], []
    for part in range(rng.randint(1, 3)):
        lines = ["a", *(sentence(rng, words) * (rng.random() < 0.9) for _ in range(rng.choice([8, 20, 20, 300])))]
        name = rng.choice(["text", "text", "text.gz", "corpus.xml", "corpus.xml.gz"])
        files.append(write(folder / f"{part}{name}", bliss_corpus(lines) if "xml" in name else "\n".join([*lines, ""])))
        if "xml" not in name and options.get("skip_empty_lines", True):
            lines = [line for line in lines if (line.strip(" \t") if "gz" in name else line)]
        lists.append([f"{part}/{number}" for number in range(len(lines))])
    tags = [f"{options.get('tag_prefix', 'line-')}{number}" for number in range(sum(map(len, lists)))]
    if rng.random() < 0.3:
        tags = [tag for own in lists for tag in own]
        each = [write(folder / f"tags{part}.gz", "\n".join(own)) for part, own in enumerate(lists)]
        options["seq_list_file"] = rng.choice([each, write(folder / "tags.pkl", pickle.dumps(tags))])
    options |= some(rng, {"seq_list_filter_file": write(folder / "filter", "\n".join(tags[2:]))}, 0.15)
    starts = [{"epoch": rng.randint(1, 7)}, {"epoch": 2, "seq_list": rng.sample(tags, 3)}]
    starts.append({"epoch": 3, "seq_order": [1, 0, 1]})
    return "walk", spec(files if files[1:] else files[0], **options), starts[:1] if kind == "sampled" else starts


def test_sequences_and_orders_equal_returnns(real_returnn, tmp_path):
    rng = random.Random(0)
    questions = [random_question(rng, tmp_path / str(number)) for number in range(120)]
    cleaners = ["lowercase_keep_special", "basic_cleaners", "collapse_whitespace", "get_remove_chars(['ab', '-'])"]
    cleaners += ["lowercase,get_replace('a', new='  ')", ["get_replace('B', 'Q')", str.swapcase], None]
    texts = [sentence(rng, [*ODD_WORDS, "[A]B", "<A>B", "<A", "A[B]", "AΣ"]) for _ in range(200)]
    questions += [("clean", cleaner, texts) for cleaner in cleaners]
    questions += [("pronounce", phone_info(rng, tmp_path), seed, ["a ab", "", "ab/a b"]) for seed in range(5)]
    assert_same_as_returnn(questions, tmp_path, real_returnn)


@pytest.mark.parametrize("name", ["text", "text.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_and_ordered_as_the_clean_file(tmp_path, name, encoding):
    for end in ("\n", "\r\n", "\r", "\r\n\r\n"):
        for text in (end.join(LINES), end.join(["", *LINES, ""])):
            path = write(tmp_path / name, text.encode(encoding))
            assert read(spec(path)) == as_bytes(LINES)
            with init_dataset(spec(path)) as dataset:
                assert dataset.sort_lengths().tolist() == [len(line.encode()) for line in LINES]


@pytest.mark.parametrize(("encoding", "declared"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-8"), ("latin-1",) * 2])
def test_bliss_is_read_as_the_clean_file(tmp_path, encoding, declared):
    text = bliss_corpus(lines := ["ä <b>", "", "NA"]).replace("\n", "\r\n").replace("utf-8", declared)
    assert read(spec(write(tmp_path / "corpus.gz", text.encode(encoding)))) == as_bytes(lines)


@pytest.mark.parametrize("name", ["text", "text.gz"])
def test_lines_are_whole_across_the_blocks_of_a_large_file(tmp_path, name):
    rng = random.Random(0)
    lines = ["語" * 200_000, *("ä" * rng.randrange(1, 300) for _ in range(2000))]
    path = write(tmp_path / name, "\r\n".join(lines))
    assert read(spec([path, write(tmp_path / "empty", ""), path], seq_ordering="random")) == as_bytes(lines * 2)


def test_a_line_of_white_space_counts_as_in_returnn_and_is_pointed_out(tmp_path, caplog):
    assert read(spec(write(tmp_path / "text", " a\n\n \t\nb\n"))) == as_bytes(["a", "", "b"])
    assert "text, line 3 has only white space" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\xe4\n", "byte 3 is not valid text"),
        ("a\nb\n".encode("utf-16-le"), "null bytes"),
        (b"\x1f\x8b\x08\0\0\0", "damaged"),
        ("\n\n", "no sequences"),
        ("a" * 2000, "longer than the limit"),
        (bliss_corpus(LINES)[:-30], "cut short.*line 9"),
        ('<corpus>\n<segment name="s"/></corpus>', "line 2: the segment 's' has no <orth>"),
        ('<corpus><include file="more.xml"/></corpus>', "<include> is not supported"),
        ('<!DOCTYPE corpus [<!ENTITY a "aa">]><corpus>&a;</corpus>', "entities such as 'a'"),
        ('<?xml version="1.0"?><lexicon/>', "expected a Bliss <corpus>, found <lexicon>"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_a_bad_corpus_is_named_at_the_start(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(lm_corpus, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(DataError, match=f"bad.txt.*{message}|{message}.*bad.txt"):
        init_dataset(spec(write(tmp_path / "bad.txt", content)))


def test_no_room_to_unpack_is_named(tmp_path):
    options, before = spec(write(tmp_path / "text.gz", "a b\n" * 500)), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DataError, match=r"text.gz cannot be unpacked.*TMPDIR"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
        try:
            init_dataset(options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_corpus_that_changes_is_named_unless_it_is_cached(tmp_path):
    path, cache = tmp_path / "text", FileCache(cache_directory=str(tmp_path / "cache"))
    for options in (spec(path, use_cache_manager=True), spec(lambda: [CachedFile(str(path))])):
        write(path, "a\nb\n")
        with init_dataset(options, file_cache=cache) as cached, init_dataset(spec(path)) as direct:
            write(path, "c\n")
            assert [bytes(seq.features["data"]) for seq in cached.select(1)] == [b"a", b"b"]
            with pytest.raises(DataError, match="text was changed while in use"):
                list(direct.select(1))


def test_sampled_subwords_follow_from_the_epoch(tmp_path):
    options = spec(write(tmp_path / "text", "abba cab abab\n" * 9), orth_vocab=SUBWORDS)
    first, second, again = walk(options, [{"epoch": 1}, {"epoch": 2}, {"epoch": 1}])["epochs"]
    assert_same(again, first)
    assert [seq["data"].tolist() for seq in second[:-1]] == list(read(options, 2).values())
    assert read(options, 1) != read(options, 2)


def test_delayed_data_works_with_a_vocabulary_and_empty_lines(tmp_path):
    delay = {"add_delayed_seq_data": True, "delayed_seq_data_start_symbol": "^", "skip_empty_lines": False}
    with init_dataset(spec(write(tmp_path / "text", "\nabc\n\nd\n\n"), **delay)) as dataset:
        assert [bytes(seq.features["delayed"]) for seq in dataset.select(1)] == [b"", b"^ab", b"", b"^", b""]


def test_an_invalid_line_is_named_or_left_out_in_step_with_other_datasets(tmp_path, caplog):
    corpus, symbols = write(tmp_path / "text", "a\na x\na a\n"), write(tmp_path / "symbols", "a\n[END]")
    options = spec(corpus, orth_symbols_file=lambda: symbols, word_based=True)
    with pytest.raises(DataError, match=r"text, sequence 'line-1' \('a x'\): .*symbols has no symbol 'x'"):
        read(options)
    lenient = options | {"error_on_invalid_seq": False}
    assert read(lenient) == {"line-0": [0, 1], "line-2": [0, 0, 1]}
    assert "leaves out 1 of 3 lines" in caplog.text
    assert read({"class": "MultiProcDataset", "dataset": lenient, "num_workers": 2}) == read(lenient)
    parts = {"datasets": {"words": lenient, "bytes": spec(corpus)}, "seq_order_control_dataset": "words"}
    joined = {"class": "MetaDataset", **parts, "data_map": {"data": ("bytes", "data"), "words": ("words", "data")}}
    assert read(joined) == {"line-0": list(b"a"), "line-2": list(b"a a")}


@pytest.mark.parametrize("tag", ["line-2", "line-01", "line--1", "tags-1", "line-", f"line-{10**30}"])
def test_a_tag_that_is_not_in_the_corpus_is_named(tmp_path, tag):
    with init_dataset(spec(write(tmp_path / "text", "a\nb\n"))) as dataset, pytest.raises(DataError, match=repr(tag)):
        dataset.init_seq_order(1, seq_list=["line-1", tag])


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("orth_symbols_file", "NA\r\nnull\r\n{\r\n\r\n"),
        ("orth_symbols_map_file", "{ 2\r\n\r\nNA\t0\r\n null  1 "),
        ("orth_symbols_map_file", '{\r\n "null": 1,\r\n "NA": 0,\r\n "{": 2\r\n}'),
    ],
)
def test_symbols_are_read_as_people_save_them(tmp_path, option, text):
    options = {option: write(tmp_path / "symbols.gz", text.encode("utf-16")), "seq_end_symbol": "{", "word_based": True}
    assert read(spec(write(tmp_path / "text", "null NA"), **options)) == {"line-0": [1, 0, 2]}


def test_options_and_files_that_cannot_work_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus, symbols = write(Path("text"), "a b\nc\n"), {"orth_symbols_file": write(Path("symbols"), "a\nb\n")}
    lexicon = {"lexicon_file": write(Path("lexicon"), bliss_lexicon(LEXICON))}
    twice = write(Path("twice"), bliss_lexicon(LEXICON).replace(">b<", ">a<"))
    for options, error, message in [
        ({"corpus_file": "none"}, DataError, "none does not exist"),
        ({"corpus_file": []}, ConfigError, "corpus_file"),
        ({"orth_vocab": None}, ConfigError, "needs one of"),
        (symbols | {"orth_vocab": BYTES}, ConfigError, "needs one of"),
        ({"auto_replace_unknown_symbol": True}, ConfigError, "auto_replace_unknown_symbol"),
        ({"dtype": "int8"}, ConfigError, "dtype.*256 labels"),
        ({"dtype": np.float32}, ConfigError, "dtype"),
        ({"add_delayed_seq_data": True}, ConfigError, "delayed_seq_data_start_symbol"),
        ({"add_random_phone_seqs": 1}, ConfigError, "add_random_phone_seqs"),
        ({"_debug_limit_line_count": 1}, ConfigError, "_debug_limit_line_count"),
        ({"orth_post_process": "open('ran', 'w')"}, ConfigError, "is not supported"),
        ({"orth_post_process": len}, ConfigError, "from text to text"),
        ({"seq_list_file": write(Path("tags"), "x")}, DataError, "tags has 1 tags for 2 sequences"),
        ({"seq_list_file": ["tags", "tags"]}, ConfigError, "seq_list_file"),
        (symbols | {"parse_orth_opts": {"final_strip": False}}, ConfigError, "final_strip"),
        (symbols | {"auto_replace_unknown_symbol": True}, ConfigError, "nor the unknown_symbol"),
        (symbols | {"orth_replace_map_file": write(Path("map"), '{\n"a": b}')}, DataError, "map must be JSON.*line 2"),
        ({"orth_symbols_file": write(Path("blank"), "a\n\nb")}, DataError, "blank, line 2"),
        ({"orth_symbols_map_file": write(Path("titled"), "word id\na 0")}, DataError, "titled, line 1"),
        ({"orth_symbols_map_file": write(Path("gap"), "a 0\nb 2")}, DataError, "gap: no symbol has the id 1"),
        ({"phone_info": lexicon}, DataError, "'line-1'.*lexicon has no pronunciation for 'c'"),
        ({"phone_info": lexicon | {"silence_lemma_orth": "_"}}, DataError, "silence_lemma_orth"),
        ({"phone_info": lexicon | {"state_tying_file": "x"}}, ConfigError, "state_tying_file"),
        ({"phone_info": lexicon | {"repetition": 1.0}}, ConfigError, "repetition"),
        ({"phone_info": {"lexicon_file": twice}}, DataError, "twice, line 12: 'a' is in two lemmas"),
    ]:
        with pytest.raises(error, match=message):
            read(spec(corpus, **options))
