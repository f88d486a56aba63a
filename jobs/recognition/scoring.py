"""Scoring with NIST's sclite."""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from jobs.lib.files import emptied, located
from jobs.lib.mini_job import MiniJob
from jobs.text.lines import byte_lines, write_byte_lines
from returnn_runtime.errors import DataError
from sisyphus import gs, tk

__all__ = ["ScliteJob"]

_DEBIAN_FOLDER = "/usr/lib/sctk/bin"
_COUNT = re.compile(r"^(Percent [A-Za-z ]+?|\w+\.? words) *=[^(\n]*\( *(\d+)\)$", re.MULTILINE)


class ScliteJob(MiniJob):
    """Scores a CTM file against an STM file. Gives ``out_wer``, the counts behind it, and ``out_report_dir``.

    sclite is looked for in ``sctk_binary_path``, else in the setting ``SCTK_PATH``, else on the path and where Debian
    puts it. ``ErrorRateJob`` needs no SCTK.
    """

    __sis_hash_exclude__: ClassVar = {"sctk_binary_path": None, "precision_ndigit": 1}

    def __init__(
        self,
        ref: tk.Path,
        hyp: tk.Path,
        cer: bool = False,
        sort_files: bool = False,
        additional_args: Sequence[str] | None = None,
        sctk_binary_path: tk.Path | None = None,
        precision_ndigit: int | None = 1,
    ) -> None:
        self.ref = ref
        self.hyp = hyp
        self.cer = cer
        self.sort_files = sort_files
        self.additional_args = additional_args
        self.sctk_binary_path = sctk_binary_path
        self.precision_ndigit = precision_ndigit
        self.out_report_dir = self.output_path("reports", directory=True)
        self.out_wer, self.out_num_errors = self.output_var("wer"), self.output_var("num_errors")
        self.out_percent_correct, self.out_num_correct = self._share_and_count("correct")
        self.out_percent_substitution, self.out_num_substitution = self._share_and_count("substitution")
        self.out_percent_deletions, self.out_num_deletions = self._share_and_count("deletions")
        self.out_percent_insertions, self.out_num_insertions = self._share_and_count("insertions")
        self.out_percent_word_accuracy = self.output_var("percent_word_accuracy")
        self.out_ref_words = self.output_var("ref_words")
        self.out_hyp_words = self.output_var("hyp_words")
        self.out_aligned_words = self.output_var("aligned_words")

    def _share_and_count(self, name: str) -> tuple[tk.Variable, tk.Variable]:
        return self.output_var(f"percent_{name}"), self.output_var(f"num_{name}")

    def run(self) -> None:
        counts = self._score(emptied(self.out_report_dir))
        words = counts["Ref. words"]

        def share(count: int) -> float:
            exact = 100.0 * count / words
            return exact if self.precision_ndigit is None else round(exact, self.precision_ndigit)

        for name, percent, number in (
            ("Total Error", self.out_wer, self.out_num_errors),
            ("Correct", self.out_percent_correct, self.out_num_correct),
            ("Substitution", self.out_percent_substitution, self.out_num_substitution),
            ("Deletions", self.out_percent_deletions, self.out_num_deletions),
            ("Insertions", self.out_percent_insertions, self.out_num_insertions),
        ):
            number.set(counts[f"Percent {name}"])
            percent.set(share(counts[f"Percent {name}"]))
        self.out_percent_word_accuracy.set(share(words - counts["Percent Total Error"]))
        self.out_ref_words.set(words)
        self.out_hyp_words.set(counts["Hyp. words"])
        self.out_aligned_words.set(counts["Aligned words"])

    def calc_wer(self) -> float:
        """The exact rate, computed at once and without writing any output."""
        with tempfile.TemporaryDirectory() as folder:
            counts = self._score(folder)
        return 100.0 * counts["Percent Total Error"] / counts["Ref. words"]

    def _score(self, report_dir: str) -> dict[str, int]:
        command = [self._program(), "-r", "ref.stm", "stm", "-h", "hyp.ctm", "ctm", "-o", "all", "dtl", "lur"]
        command += ["-n", "sclite", "-O", report_dir, *["-c"] * bool(self.cer), *(self.additional_args or ())]
        print("Running", shlex.join(command), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            self._copy(self.ref, Path(folder, "ref.stm"), time_column=3)
            self._copy(self.hyp, Path(folder, "hyp.ctm"), time_column=2)
            done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        report = Path(report_dir, "sclite.dtl")
        text = report.read_text("utf-8", "replace") if report.exists() and not done.returncode else ""
        counts = {name: int(count) for name, count in _COUNT.findall(text)}
        if not counts.get("Ref. words"):
            said = " ".join(done.stderr.decode(errors="replace").split())[-1000:] or "there are no reference words"
            raise DataError(f"sclite could not score {located(self.hyp)} against {located(self.ref)}: {said}")
        return counts

    def _copy(self, source: tk.Path, target: Path, time_column: int) -> None:
        """sclite reads neither gzip nor byte order marks."""

        def place(line: bytes) -> tuple[list[bytes], float]:
            fields = line.split()
            try:
                return fields[:2], float(fields[time_column])
            except (IndexError, ValueError):  # a comment
                return [], -math.inf

        lines = (line for line in byte_lines(source) if line.strip())
        write_byte_lines(target, sorted(lines, key=place) if self.sort_files else lines)

    def _program(self) -> str:
        chosen = self.sctk_binary_path or getattr(gs, "SCTK_PATH", None)
        folders = located(chosen) if chosen else os.pathsep.join([*os.get_exec_path(), _DEBIAN_FOLDER])
        if program := shutil.which("sclite", path=folders):
            return program
        raise FileNotFoundError(
            f"There is no sclite in {folders}. Install SCTK (on Debian: sctk), name its folder in sctk_binary_path, "
            "or use ErrorRateJob, which gives the same counts."
        )
