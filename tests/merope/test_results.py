"""`merope results`"""

import csv
import io
import json

import pytest

HOSTILE = '=1+1|<b>$x^$_"y'


@pytest.fixture
def sweep(setup):
    setup.config(f"""
        for name, rate, optimizer in [("slow", 0.25, "adamw"), ("fast", 1, "lion"), ({HOSTILE!r}, -0.125, "@cmd")]:
            train = Learn({{"rate": rate, "size": 64, "optimizer": {{"class": optimizer}}}})
            train.add_alias(f"{{name}}/train")
            tk.register_output(f"{{name}}/wer", Write("", train.out).out_length)
    """)
    setup.merope("run")
    return setup


def test_only_what_differs_is_shown_with_the_scores(sweep):
    heading, *rows = (line.split() for line in sweep.merope("results", "--sort", "dev_loss").splitlines())
    assert heading == ["name", "state", "optimizer.class", "rate", "epoch", "wer", "dev_loss"]
    assert rows[0] == [
        "fast/train",
        "finished",
        "lion",
        "1",
        "4",
        str(len(sweep.read("alias/fast/train/output/losses.txt"))),
        "0.2",
    ]
    assert [row[-1] for row in rows] == ["0.2", "0.5", "2"]
    best = json.loads(sweep.merope("results", "--best", "dev_loss", "--sort", "rate", "--reverse", "--json"))
    assert [row["epoch"] for row in best["rows"]] == [4, 4, 1]
    assert "rate" not in sweep.merope("results", "f*t/", "config.py")
    assert "Cannot find the config absent.py(1)" in sweep.merope("results", "absent.py(1)", status=1)
    assert "Choose from: name, state" in sweep.merope("results", "--sort", "size", status=1)
    assert "No experiment matches" in sweep.merope("results", "nothing", status=1)


def test_text_stays_text_in_each_format(sweep):
    row = next(csv.DictReader(io.StringIO(sweep.merope("results", "--format", "csv"))))
    assert (row["name"], row["optimizer.class"], row["rate"]) == (f"'{HOSTILE}/train", "'@cmd", "-0.125")
    markdown = sweep.merope("results", "--format", "markdown", "--plot")
    assert r'| =1+1\|\<b\>\$x^\$\_"y/train |' in markdown
    assert "| dev_loss |" in markdown
    assert (sweep / "results.png").read_bytes().startswith(b"\x89PNG")


def test_jobs_without_curves_are_compared_by_their_numbers(setup):
    setup.config(
        'for text in ("a", "bcd"): tk.register_output(f"{text}/length", Write(text).add_alias(text).out_length)'
    )
    setup.merope("run")
    assert setup.merope("results", "--format", "csv") == "name,state,text,length\na,finished,a,1\nbcd,finished,bcd,3\n"
    assert "nothing to plot" in setup.merope("results", "--plot", status=1)


def test_a_score_never_stands_in_the_column_of_another(setup):
    setup.config("""
        for name, rate in {"a": 1, "b": 3}.items():
            train = Learn({"rate": rate})
            dev = Write("", train.out, *[tk.Path("missing")] * (name == "b"))
            tk.register_output(f"{name}/dev/wer", dev.out_length)
            tk.register_output(f"{name}/test/wer", Write("test", train.out).out_length)
            tk.register_output(f"{name}/dev_loss", Write("loss", train.out).out_length)
    """)
    setup.merope("run", status=1)
    a, b = (row["scores"] for row in json.loads(setup.merope("results", "--sort", "rate", "--json"))["rows"])
    assert a.keys() - {"dev/wer"} == b.keys() == {"test/wer", "dev_loss", "output/dev_loss"}
    assert (a["test/wer"] - a["dev/wer"], a["dev_loss"]) == (len("test"), 0.2)
