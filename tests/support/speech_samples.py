"""Small corpora, with audio that is generated."""

import gzip
from pathlib import Path

import numpy as np
import soundfile

RATE = 8000

CORPUS = """<?xml version="1.0" encoding="utf-8"?>
<corpus name="c">
  <speaker-description name="Zoë B"><gender>female</gender></speaker-description>
  <subcorpus name="sub">
    <speaker-description name="al"/>
    <recording name="late" audio="{folder}/sub/late.wav">
      <speaker name="al"/>
      <segment name="only" start="0.25" end="1"><orth>NA null, [noise] [noise] the end.</orth></segment>
    </recording>
  </subcorpus>
  <recording name="a" audio="{folder}/a.wav">
    <segment start="0" end="0.5"><speaker name="Zoë B"/><orth> the  cat &amp; "dog" </orth></segment>
    <segment start="0.5003" end="1.1257" track="0">
      <orth>größer &lt; it's</orth><left-context-orth>before</left-context-orth>
    </segment>
    <segment name="quiet" start="1.5" end="1.55"><orth/></segment>
  </recording>
  <recording name="b" audio="{folder}/b.wav">
    <segment name="x" start="0" end="2"><orth>the dog</orth></segment>
  </recording>
</corpus>
"""
TRANSCRIPTS = {
    "c/a/1": 'the cat & "dog"',
    "c/a/2": "größer < it's",
    "c/a/quiet": "",
    "c/b/x": "the dog",
    "c/sub/late/only": "NA null, [noise] [noise] the end.",
}

# Ways in which people save a text.
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}


def tone(seconds, frequency=440, rate=RATE):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)


def write_audio(path, samples, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_corpus(folder):
    for number, name in enumerate(["a", "b", "sub/late"], 1):
        write_audio(folder / f"{name}.wav", tone(2, 310 * number))
    (folder / "corpus.xml").write_text(CORPUS.format(folder=folder), encoding="utf-8")
    return folder / "corpus.xml"


def write_digits(folder, takes):
    """In the layout of the Free Spoken Digit Dataset. Each digit is a pitch in noise."""
    random = np.random.RandomState(0)
    for digit, speaker, take in np.ndindex(10, 2, takes):
        sound = tone(random.uniform(0.1, 0.2), 300 + 330 * digit + random.uniform(-30, 30))
        write_audio(folder / f"recordings/{digit}_s{speaker}_{take}.wav", sound + random.normal(0, 0.01, len(sound)))


def text_of(path):
    content = Path(path).read_bytes()
    return (gzip.decompress(content) if str(path).endswith(".gz") else content).decode()
