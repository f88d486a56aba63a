"""Runs the benchmarks that are named, or all, and prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import configs, conformer, corpus, data, engine, graphs, lion, manager, training, views

BENCHMARKS = {
    "large": graphs.large,
    "gmm": graphs.gmm,
    "chain": manager.chain,
    "independent": manager.independent,
    "restart": manager.restart,
    "views": views.answers,
    "scaling": graphs.scaling,
    "configs": configs.many_files,
    "tokens": data.tokens,
    "features": data.features,
    "ordering": data.ordering,
    "gap": data.gap,
    "index": data.index,
    "cache": data.small_cache,
    "corpus": corpus.million_segments,
    "step": engine.step,
    "start": engine.start,
    "training": training.example,
    "lion": lion.steps,
    "conformer": conformer.passes,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")

print("| Work | Merope | Original | Ratio | Limit |\n|---|---|---|---|---|")
for name in names:
    with tempfile.TemporaryDirectory() as directory:
        for comparison in BENCHMARKS[name](Path(directory)):
            print(comparison.row(), flush=True)
