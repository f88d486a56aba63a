"""Phoneme and word error rates."""

from collections.abc import Iterator

from g2p.data import read_lexicon
from sisyphus import Job, Task, tk


class ScoreJob(Job):
    """In percent. Where the dictionary lists several pronunciations of a word, the closest one counts."""

    def __init__(self, reference: tk.Path, hypotheses: tk.Path):
        self.reference = reference
        self.hypotheses = hypotheses
        self.out_per = self.output_var("per")
        self.out_wer = self.output_var("wer")

    def tasks(self) -> Iterator[Task]:
        yield Task("run", resume="run", mini_task=True)

    def run(self) -> None:
        from kaldialign import edit_distance

        reference, hypotheses = read_lexicon(self.reference), read_lexicon(self.hypotheses)
        if missing := reference.keys() - hypotheses.keys():
            raise ValueError(f"{self.hypotheses} lacks {len(missing)} test words, such as {min(missing)!r}.")
        closest = [
            min((edit_distance(variant, hypotheses[word][0])["total"], len(variant)) for variant in variants)
            for word, variants in reference.items()
        ]
        errors, lengths = zip(*closest, strict=True)
        self.out_per.set(round(100 * sum(errors) / sum(lengths), 2))
        self.out_wer.set(round(100 * sum(map(bool, errors)) / len(errors), 2))
