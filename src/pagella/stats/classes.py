"""Classification metrics as functions of counts, and those counts in resamples of the texts.

One definition so serves scores, resamples and paired tests. Counts have the shape
(..., 3, classes): how often each class is the gold, the prediction, and both.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pagella.stats import bootstrap
from pagella.stats.metric import Floats

Indices = NDArray[np.intp]
GOLD, PREDICTED, HITS = range(3)
NO_CLASS = -1  # the prediction of a reply that cannot be read


@dataclass(frozen=True)
class Decisions:
    """One label on every text. Classes go by their position in the label."""

    gold: Indices  # empty if the data has none
    predicted: Indices
    scores: Floats  # (texts, classes); the highest won
    centred: bool = False  # on these texts' own means, which differ in a resample

    @cached_property
    def leads(self) -> Floats:
        """How far each winner is ahead of the next class."""
        ranked = np.sort(self.scores, axis=1)
        return ranked[:, -1] - ranked[:, -2]

    def on(self, rows: Sequence[int]) -> "Decisions":
        """Keep some of the texts, under the calibration of all."""
        some = list(rows)
        return Decisions(self.gold[some], self.predicted[some], self.scores[some])


def text_counts(decisions: Decisions) -> Floats:
    classes = decisions.scores.shape[1]
    one_hot = np.eye(classes + 1, classes)  # its last row, of zeros, is NO_CLASS's
    gold, predicted = one_hot[decisions.gold], one_hot[decisions.predicted]
    return np.stack([gold, predicted, gold * predicted], axis=1)


def example_counts(classes: int) -> Floats:
    """Count a right text of each class, and one taken for the next: (2, classes, 3, classes)."""
    one_hot = np.eye(classes)
    right, wrong = (
        [one_hot, one_hot, one_hot],
        [one_hot, np.roll(one_hot, 1, axis=1), np.zeros_like(one_hot)],
    )
    return np.stack([np.stack(right, axis=1), np.stack(wrong, axis=1)])


def flat_counts(pairs: Iterable[tuple[int | None, int | None]], classes: int) -> list[float]:
    """Count pairs of a gold and a predicted class, as one row of 3 * classes numbers."""
    counts = [0.0] * (3 * classes)
    for gold, predicted in pairs:
        for row, position in enumerate([gold, predicted, gold if gold == predicted else None]):
            if position is not None:
                counts[row * classes + position] += 1
    return counts


def flat_examples(classes: int) -> Floats:
    return example_counts(classes).reshape(2, classes, -1)


def majority_counts(counts: Floats) -> Floats:
    """Return the counts of always answering the commonest gold class."""
    return _guessing(counts[GOLD], np.eye(counts.shape[-1])[counts[GOLD].argmax()])


def chance_counts(counts: Floats) -> Floats:
    """Return the expected counts of answering every class equally often, at random."""
    return _guessing(counts[GOLD], np.full(counts.shape[-1], 1 / counts.shape[-1]))


def _guessing(gold: Floats, shares: Floats) -> Floats:
    return np.stack([gold, gold.sum() * shares, gold * shares])


def precision(counts: Floats) -> Floats:
    return _ratio(counts[..., HITS, :], counts[..., PREDICTED, :])


def recall(counts: Floats) -> Floats:
    return _ratio(counts[..., HITS, :], counts[..., GOLD, :])


def f1(counts: Floats) -> Floats:
    return _ratio(2 * counts[..., HITS, :], counts[..., GOLD, :] + counts[..., PREDICTED, :])


def macro_f1(counts: Floats) -> Floats:
    """Average F1 over the classes that are ever the gold or predicted, as scikit-learn does."""
    return mean_of_defined(f1(counts))


def mean_of_defined(f1s: Floats) -> Floats:
    return _ratio(np.nansum(f1s, axis=-1), (~np.isnan(f1s)).sum(axis=-1))


def accuracy(counts: Floats) -> Floats:
    return _ratio(counts[..., HITS, :].sum(axis=-1), counts[..., GOLD, :].sum(axis=-1))


def mcc(counts: Floats) -> Floats:
    """Compute Matthews' correlation, which is 0 where gold or predictions have one class only."""
    gold, predicted, hits = (counts[..., row, :] for row in (GOLD, PREDICTED, HITS))
    n = gold.sum(axis=-1)
    unread = n - predicted.sum(axis=-1)  # a class of their own, which is never the gold
    spread = (n**2 - (gold**2).sum(axis=-1)) * (n**2 - (predicted**2).sum(axis=-1) - unread**2)
    agreement = n * hits.sum(axis=-1) - (gold * predicted).sum(axis=-1)
    return np.asarray(np.nan_to_num(_ratio(agreement, np.sqrt(np.maximum(spread, 0)))))


def class_metric(name: str, positive: int | None) -> Callable[[Floats], Floats]:
    if name == "f1_positive":
        return lambda counts: f1(counts)[..., positive]
    return {"accuracy": accuracy, "macro_f1": macro_f1, "mcc": mcc}[name]


def _ratio(part: Floats, whole: Floats) -> Floats:
    """Divide, giving NaN where the whole is 0."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def resampled_counts(labels: Sequence[Decisions], groups: Sequence[str], seed: int) -> list[Floats]:
    """Count each label in the data (row 0) and in the same resamples of it (the other rows)."""
    counts = [text_counts(decisions) for decisions in labels]
    rows = [[by_text.sum(axis=0, keepdims=True)] for by_text in counts]
    classes = max(by_text.shape[-1] for by_text in counts)
    for weights in bootstrap.weights(groups, seed, classes):
        for decisions, by_text, blocks in zip(labels, counts, rows, strict=True):
            block = np.asarray(np.tensordot(weights, by_text, axes=1), dtype=float)
            blocks.append(_recalibrated(block, decisions, weights) if decisions.centred else block)
    return [np.concatenate(blocks) for blocks in rows]


def _recalibrated(counts: Floats, decisions: Decisions, weights: Floats) -> Floats:
    """Correct each resample's counts for the texts that its own means send to another class."""
    shifts = weights @ decisions.scores / weights.sum(axis=1, keepdims=True)
    # Only a winner whose lead is within the shifts' reach can lose, and few are that close.
    close = np.flatnonzero(decisions.leads <= np.ptp(shifts, axis=1).max())
    predicted = (decisions.scores[close] - shifts[:, None]).argmax(axis=-1)
    resample, position = np.nonzero(predicted != decisions.predicted[close])
    text = close[position]
    for sign, classes in (-1, decisions.predicted[text]), (1, predicted[resample, position]):
        change = sign * weights[resample, text]
        np.add.at(counts[:, PREDICTED], (resample, classes), change)
        np.add.at(counts[:, HITS], (resample, classes), change * (classes == decisions.gold[text]))
    return counts
