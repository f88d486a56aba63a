"""The commands and the recipe of docs/tutorial.md, on generated audio."""

import os
import re

import numpy as np
from setups import MEROPE, REPOSITORY, Setup, finish
from speech_samples import tone, write_audio

WORDS = ["ab", "ba", "cab", "bäc"]
PITCHES = {letter: 400 + 600 * number for number, letter in enumerate(" abcä")}


def write_recordings(folder, count):
    """Each character is a pitch. Every other file is stereo FLAC at another rate."""
    random, rows = np.random.RandomState(0), ["audio,text"]
    for number in range(count):
        text = " ".join(random.choice(WORDS, 2))
        name, rate, channels = (f"clips/{number}.wav", 16000, 1) if number % 2 else (f"clips/{number}.flac", 22050, 2)
        sound = np.concatenate([tone(0.09, PITCHES[letter], rate) for letter in text])
        write_audio(folder / name, sound[:, None] + random.normal(0, 0.01, (len(sound), channels)), rate)
        rows.append(f"{name},{text}")
    (folder / "all.csv").write_text("\n".join(rows), encoding="utf-8")


def test_the_tutorial_leads_to_a_word_error_rate(tmp_path):
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    (recipe,), (begin, run) = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sh"))
    setup, environment = Setup(tmp_path), {"PATH": f"{MEROPE.parent}{os.pathsep}{os.environ['PATH']}"}

    def shell(commands):
        return finish(setup.start(commands, program=["sh", "-ec"], env=environment), timeout=400)

    try:
        shell(begin)
        write_recordings(setup / "data", 100)
        setup.write("recipe/mine.py", recipe)
        printed = shell(run)
    finally:
        setup.end_workers()
    assert (rate := float(setup.read("output/wer"))) <= 10
    assert re.search(rf"^WER {rate:.2f}%.*\nwords: 20,", printed, re.MULTILINE)
