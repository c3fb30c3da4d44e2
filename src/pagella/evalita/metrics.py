"""Metrics as functions of counts, so that one definition serves scores, resamples and tests.

Counts have the shape (..., 3, classes): how often each class is the gold, the prediction, and both.
"""

import numpy as np

from pagella.evalita.decisions import Decisions, Floats

GOLD, PREDICTED, HITS = range(3)


def text_counts(decisions: Decisions) -> Floats:
    one_hot = np.eye(len(decisions.label.classes))
    gold, predicted = one_hot[decisions.gold], one_hot[decisions.predicted]
    return np.stack([gold, predicted, gold * predicted], axis=1)


def majority_counts(counts: Floats) -> Floats:
    """The counts of always answering the commonest gold class."""
    return _guessing(counts[GOLD], np.eye(counts.shape[-1])[counts[GOLD].argmax()])


def chance_counts(counts: Floats) -> Floats:
    """The expected counts of answering every class equally often, at random."""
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
    """A class that is never the gold or the prediction counts as 0, as in the official scorers."""
    return np.asarray(np.nan_to_num(f1(counts)).mean(axis=-1))


def accuracy(counts: Floats) -> Floats:
    return _ratio(counts[..., HITS, :].sum(axis=-1), counts[..., GOLD, :].sum(axis=-1))


def _ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where it is undefined."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


OFFICIAL = {"macro_f1": macro_f1, "accuracy": accuracy}
