"""Text files, and Python literals read as data."""

import ast
import gzip
import pprint
import random
import tracemalloc
import warnings

import pytest

from returnn_runtime.errors import DataError
from returnn_runtime.formats import text_files
from returnn_runtime.formats.literals import decode_text, open_text, parse_literal, read_lines, read_text
from returnn_runtime.formats.plain_literals import NotPlainError, parse_plain

LETTERS = [*"ab ,:#[]{}'\"\\/\n\t\r\0\x7f\xa0é日\u2028\ud83d\ude00😀", "true", "None", "\\u0041", ", ]", "x" * 30]
FRAGMENTS = [*"[]{}(),:'\"\\# \t\n\r\f\0-+.0159eEjx_bru", "true", "false", "null", "NaN", "Infinity", "None", "True"]
FRAGMENTS += [
    "'''",
    "\\/",
    "\\ud83d\\ude00",
    "\\x4",
    "\\101",
    "\\777",
    "\\N{DASH}",
    "\\\n",
    "\\é",
    "# ,]\n",
    "'a'",
    "\r\n",
]


def random_value(pick, depth=0):
    def text():
        return "".join(pick.choices(LETTERS, k=pick.randint(0, 5)))

    match pick.randrange(0 if depth < 3 else 2, 6 if depth else 2):
        case 0:
            return [random_value(pick, depth + 1) for _ in range(pick.randint(0, 3))]
        case 1:
            return {text(): random_value(pick, depth + 1) for _ in range(pick.randint(0, 3))}
        case 2:
            return pick.choice([None, True, False, -0.0, 1e-7, 1e22, 10**30, pick.randint(-9, 99), pick.random()])
    return text()


def spelled(value, pick):
    def gap():
        return pick.choice(["", "", " ", "\n", "\r\n\t", ' # it\'s "a", ] \\\n', " " * 12])

    if isinstance(value, str) and pick.random() < 0.3:
        cut = pick.randint(0, len(value))
        return pick.choice(["\n", "\r\n    ", "\n\t"]).join(map(repr, [value[:cut], value[cut:]]))
    if not isinstance(value, list | dict):
        return pick.choice([repr, ascii])(value)
    if isinstance(value, list):
        entries = [spelled(entry, pick) for entry in value]
    else:
        entries = [f"{key!r}{gap()}:{gap()}{spelled(entry, pick)}" for key, entry in value.items()]
    inside = f"{gap()},{gap()}".join(entries) + pick.choice(["", ","]) * bool(entries)
    return ("[{}]" if isinstance(value, list) else "{{{}}}").format(gap() + inside + gap())


def outcome(parse, errors, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ascii(parse(*arguments))  # tells 1 from 1.0 and True
        except errors:
            return "refused"


def test_plain_data_takes_the_quick_way_however_it_is_spelled():
    pick = random.Random(0)
    for _ in range(3000):
        text = pick.choice(["", "# index\n\n"]) + spelled(value := random_value(pick), pick) + pick.choice(["", "\n"])
        assert ascii(parse_plain(text)) == ascii(ast.literal_eval(text)) == ascii(value), text


@pytest.mark.parametrize("layout", [repr, ascii, pprint.pformat])
def test_an_index_takes_the_quick_way_in_each_usual_layout(layout):
    pick, words = random.Random(3), ["plain", "größer", "日本語", "l'eau", '"so"', "a\xa0b", "\\", "\n"]
    texts = [" ".join(pick.choices(words, k=count)) for count in range(100)]
    index = [{"text": text, "duration": n / 7, "file": f"é/{n}.ogg"} for n, text in enumerate(texts)]
    assert parse_plain(layout(index)) == index


def test_wrapped_strings_count_towards_the_line_at_which_the_quick_way_stops():
    with pytest.raises(NotPlainError) as stop:
        parse_plain("['a'\n     'b'\n     'c',\n 1 2, 'd'\n 'e']")
    assert stop.value.line == 4


def test_damaged_text_means_what_it_means_to_python():
    pick, quick, refused = random.Random(1), 0, 0
    for _ in range(15_000):
        text = spelled(random_value(pick, 0), pick)[: pick.choice([9999, 9999, 9999, 30])]
        for _ in range(pick.randint(1, 2)):
            at = pick.randint(0, len(text))
            text = text[:at] + pick.choice([*FRAGMENTS, ""]) + text[at + pick.choice([0, 0, 1, 4]) :]
        expected = outcome(ast.literal_eval, (SyntaxError, ValueError, TypeError), text.rstrip())
        assert outcome(parse_literal, DataError, text, "index") == expected, text
        quick += outcome(parse_plain, NotPlainError, text) != "refused"
        refused += expected == "refused"
    assert min(quick, refused) > 1500


@pytest.mark.parametrize(
    "text",
    [
        r"""["\/", "\ud83d\ude00", '\101\x41\0\a']""",
        "{1: (2,), 'a': {3}, 'b': [+1, 1., .5, 0x1f, 1_0, 1+2j, b'x', r'\\n', 'a' \"b\", '''c\nd''']}",
        "[1], [2]",
        "'text'",
        "[" * 200 + "]" * 200,
    ],
)
def test_other_literals_are_read_too(text):
    assert outcome(parse_literal, (), text, "index") == outcome(ast.literal_eval, (), text)


@pytest.mark.parametrize(
    "entry",
    ["true", "null", "NaN", "-Infinity", "01", "1 2", "[,]", "{,}", "1,", "--1", "'a", "'\\x4'", "'\0'", "print(1)"],
)
def test_errors_name_the_line(entry):
    with pytest.raises(DataError, match=r"^index, line 3: "):
        parse_literal(f"[\n1,\n{entry},\n2]", "index")


def test_an_empty_text_is_called_so():
    with pytest.raises(DataError, match="index is empty"):
        parse_literal(" \n", "index")


def test_numbers_as_repr_writes_them_and_constructors():
    assert ascii(parse_literal("[nan, inf, -inf]", "scores")) == "[nan, inf, -inf]"
    assert parse_literal("[-np.float32(1.5), Pair(1, b=2)]", "scores", {"Pair": lambda a, b: (a, b)}) == [-1.5, (1, 2)]


@pytest.mark.parametrize(
    "text",
    ["[" * 201 + "]" * 201, "{'a':" * 500 + "1" + "}" * 500, "[" * 10**6, "(" * 10**6, "-" * 10**5 + "1"],
    ids=len,
)
def test_absurd_nesting_is_refused(text):
    with pytest.raises(DataError, match=r"nested too deeply\. The limit is 200"):
        parse_literal(text, "index")


def test_a_large_index_needs_little_memory_and_no_syntax_tree(monkeypatch):
    monkeypatch.setattr("returnn_runtime.formats.literals.MAX_TREE_LENGTH", 1000)
    index = [{"text": f'it\'s "{n}" ' * 9, "file": f"{n}.ogg", "duration": n / 7} for n in range(5000)]
    text = "[\n" + "".join(f"{entry},\n" for entry in index) + "]\n"
    tracemalloc.start()
    found = parse_literal(text, "index")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == index
    assert peak < 6 * len(text)
    for damaged, line in [(text[:-30], 5001), (text[:-2], 5002), (text.replace("'70.ogg'", "null"), 72)]:
        with pytest.raises(DataError, match=f"index, line {line}: this is malformed, cut short"):
            parse_literal(damaged, "index")


def streamed(path):
    with open_text(path) as lines:
        return list(lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_is_the_same_however_it_is_saved_and_cut_into_blocks(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 5)
    pick, path = random.Random(2), tmp_path / "text"
    for _ in range(100):
        text = "".join(pick.choices(["a", " ", "é", "😀", "\n", "\r", "\r\n", "\u2028", "\f"], k=pick.randint(0, 30)))
        path.write_text(text, encoding="utf-8", newline="")
        with path.open(encoding="utf-8") as file:
            lines = list(file)
        path.write_bytes(raw := pack(text.encode(encoding)))
        assert read_text(path) == decode_text(raw, "member") == text
        assert streamed(path) == lines
        assert read_lines(path) == [line.strip() for line in lines if line.strip()]


@pytest.mark.parametrize("read", [read_text, streamed, lambda path: decode_text(path.read_bytes(), str(path))])
def test_damaged_and_absurd_text_is_refused(tmp_path, read):
    cases = {
        "byte 300003 is not valid": b"\xef\xbb\xbf" + b"a\n" * 150_000 + b"\xe9b",
        "byte 1 is not valid": "aé".encode()[:-1],
        "compressed data is damaged": gzip.compress(b"words\n" * 100)[:-9],
        "expands to more than 250 times": gzip.compress(b"a" * (2**20 - 1) + b"\n") * 5000,
    }
    for message, raw in cases.items():
        (tmp_path / "text").write_bytes(raw)
        with pytest.raises(DataError, match=f"text.*{message}"):
            read(tmp_path / "text")


def test_limits_of_size_and_files_that_are_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 10**5)
    monkeypatch.setattr(text_files, "MAX_LINE_LENGTH", 10**5)
    for pack in (bytes, gzip.compress):
        (tmp_path / "text").write_bytes(pack(b"a\n" + b"b" * 10**6))
        with pytest.raises(DataError, match="limit of 100,000 bytes"):
            read_text(tmp_path / "text")
        with pytest.raises(DataError, match="line 2 is longer than the limit"):
            streamed(tmp_path / "text")
    for read in (read_text, streamed):
        with pytest.raises(DataError, match="absent: there is no such file"):
            read(tmp_path / "absent")
        with pytest.raises(DataError, match="is a folder"):
            read(tmp_path)
