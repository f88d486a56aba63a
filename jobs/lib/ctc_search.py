"""From CTC's log-probabilities, with the axes time and output, to labels."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Hypothesis = tuple[float, tuple[int, ...]]
"""A log-probability, and labels without blanks."""


def best_path(log_probs: NDArray[np.float64], blank: int) -> Hypothesis:
    path = log_probs.argmax(axis=1)
    labels = path[(np.diff(path, prepend=blank) != 0) & (path != blank)]
    return float(log_probs.max(axis=1).sum()), tuple(labels.tolist())


def prefix_search(log_probs: NDArray[np.float64], blank: int, beam_size: int) -> list[Hypothesis]:
    """Best first. A score sums all paths to its labels that have stayed in the beam."""
    outputs = log_probs.shape[1]
    prefixes: list[tuple[int, ...]] = [()]
    after_blank, after_label = np.zeros(1), np.full(1, -np.inf)  # each prefix's paths, by how they end
    for frame in log_probs:
        total = np.logaddexp(after_blank, after_label)
        last = np.array([prefix[-1] if prefix else blank for prefix in prefixes])
        grown = total[:, None] + frame
        grown[np.arange(len(last)), last] = after_blank + frame[last]  # a label comes twice only with a blank between
        grown[:, blank] = -np.inf
        same_blank, same_label = total + frame[blank], after_label + frame[last]
        places = {prefix: place for place, prefix in enumerate(prefixes)}
        for place, prefix in enumerate(prefixes):
            if prefix and (parent := places.get(prefix[:-1])) is not None:
                same_label[place] = np.logaddexp(same_label[place], grown[parent, prefix[-1]])
                grown[parent, prefix[-1]] = -np.inf
        # The blank's column stands for the prefix as it is.
        grown[:, blank] = np.logaddexp(same_blank, same_label)
        scores = grown.ravel()
        best = np.argpartition(-scores, min(beam_size, scores.size) - 1)[:beam_size]
        parents, labels = np.divmod(best[scores[best] > -np.inf], outputs)
        stays = labels == blank
        after_blank = np.where(stays, same_blank[parents], -np.inf)
        after_label = np.where(stays, same_label[parents], grown[parents, labels])
        prefixes = [
            prefixes[parent] if label == blank else (*prefixes[parent], label)
            for parent, label in zip(parents.tolist(), labels.tolist(), strict=True)
        ]
    return sorted(zip(np.logaddexp(after_blank, after_label).tolist(), prefixes, strict=True), reverse=True)
