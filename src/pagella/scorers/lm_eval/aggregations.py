"""The ways in which lm-eval's tasks make one figure of their rows' values, as functions of sums."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, isclose, isfinite, isnan, log
from statistics import fmean
from typing import Any

import numpy as np

from pagella.scorers import translation
from pagella.stats import classes
from pagella.stats.metric import Floats, perplexity, ratio

MEAN, NANMEAN, JACKKNIFE = "mean", "nanmean", "jackknife"
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Aggregation:
    count: Callable[[Any], Sequence[float]] | None  # of a row's value. None for a pair of classes
    from_counts: Callable[[Floats], Floats] | None = None  # None for the mean
    range: tuple[float, float] | None = None  # None where it is that of the values
    hint: str = ""  # a pattern that the name or the source of such a function may hold
    needs_hint: bool = False  # or it is never guessed

    def marks(self, values: Sequence[Any], choices: int) -> list[list[float]]:
        """Count each row's value. Returns nothing if they are not of the form that it takes."""
        present = [value for value in values if value is not None or not self.from_counts]
        try:
            marks = map(self.count, present) if self.count else _class_counts(present, choices)
            rows = [[_number(count) for count in row] for row in marks]
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError):
            return []
        if not rows or not all(isfinite(count) for row in rows for count in row):
            return []
        counted, nothing = iter(rows), [0.0] * len(rows[0])
        return [nothing if value is None else next(counted) for value in values]

    @property
    def is_of_classes(self) -> bool:
        return self.count is None

    def score(self, sums: Floats, size: Any) -> Floats:
        """Score sums of shape (..., columns), each over `size` rows."""
        return self.from_counts(sums) if self.from_counts else sums[..., 0] / np.maximum(size, 1)

    def value(self, marks: Sequence[Sequence[float]]) -> float:
        return float(self.score(np.array(marks, float).sum(axis=0), len(marks)))

    def is_hinted(self, hints: str) -> bool:
        return bool(self.hint and re.search(self.hint, hints))

    def may_be(self, hints: str) -> bool:
        return self.is_hinted(hints) or not self.needs_hint


def agrees(ours: float, theirs: float) -> bool:
    return isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-7)  # a task may add in float32


def pseudo_values(
    figure: float, without: Collection[float], is_present: Iterable[bool]
) -> list[list[float]]:
    """Return each row's pseudo-value and weight, from the figure without each row that is present.

    Their mean is the figure, and they vary as each row moves it.
    """
    centre = fmean(without)
    values = (figure + (len(without) - 1) * (centre - value) for value in without)
    return [[next(values), 1] if counts else [0, 0] for counts in is_present]


def is_class_pair(value: Any) -> bool:
    """Whether it is the position of the gold and that of the prediction, or -1 for none."""
    match value:
        case [int(gold), int(predicted)]:
            return 0 <= gold < _MOST_CLASSES and classes.NO_CLASS <= predicted < _MOST_CLASSES
    return False


def _number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise TypeError(value)
    return float(value)


def _pooled(value: Any) -> list[float]:
    """Sum and count a row's numbers, of which it may have none or several."""
    numbers = [_number(n) for n in (value if isinstance(value, list) else [value]) if n is not None]
    numbers = [number for number in numbers if not isnan(number)]
    return [sum(numbers), len(numbers)]


def _pair(value: Any) -> list[float]:
    amount, weight = value
    return [amount, weight]


def _brier(value: Any) -> list[float]:
    gold, probabilities = value
    return [float(((np.eye(len(probabilities))[gold] - probabilities) ** 2).sum())]


def _perplexity(sums: Floats) -> Floats:
    return perplexity(sums * [-1, 1])  # lm-eval sums log-probabilities, and not losses


def _class_counts(values: Sequence[Any], choices: int) -> list[list[float]]:
    if not all(map(is_class_pair, values)):
        raise TypeError(values)
    count = max(2, choices, 1 + max(map(max, values)))
    pairs = ((gold, None if other == classes.NO_CLASS else other) for gold, other in values)
    return [classes.flat_counts([pair], count) for pair in pairs]


def _of_classes(score: Callable[[Floats], Floats], hint: str, low: float = 0) -> Aggregation:
    def from_counts(sums: Floats) -> Floats:
        return np.asarray(np.nan_to_num(score(sums.reshape(*sums.shape[:-1], 3, -1))))

    return Aggregation(None, from_counts, (low, 1), hint)


def _macro_f1(counts: Floats) -> Floats:
    """Unless it is given the labels, scikit-learn takes -1 for one more class, whose F1 is 0."""
    unread = (counts[..., classes.GOLD, :] - counts[..., classes.PREDICTED, :]).sum(axis=-1)
    f1s = classes.f1(counts)
    of_unread = np.where(unread > 0.5, 0, np.nan)[..., None]
    return classes.mean_of_defined(np.concatenate([f1s, of_unread], axis=-1))


def _weighted_f1(counts: Floats) -> Floats:
    golds = counts[..., classes.GOLD, :]
    weighted = np.nansum(classes.f1(counts) * golds, axis=-1)
    return np.asarray(weighted / np.maximum(golds.sum(axis=-1), 1))


def _segment_counts(name: str, value: Any) -> list[float]:
    references, reply = value
    references = [references] if isinstance(references, str) else references
    [reply] = [reply] if isinstance(reply, str) else reply
    if not all(isinstance(text, str) for text in (reply, *references)):
        raise TypeError(value)
    return translation.segment_counts(name, reply, references)


def _of_segments(name: str, score: Callable[[Floats], Floats], high: float = 100) -> Aggregation:
    hint = rf"(?<![a-z]){name.removesuffix('++')}(?![a-z])"
    return Aggregation(partial(_segment_counts, name), score, (0, high), hint, needs_hint=True)


# By lm-eval's names, where it has them. Of several that fit the same values, the first is taken.
AGGREGATIONS = {
    MEAN: Aggregation(lambda value: [value]),
    "macro_f1": _of_classes(_macro_f1, "macro"),
    "macro_f1_of_labels": _of_classes(classes.macro_f1, "macro"),
    "weighted_f1": _of_classes(_weighted_f1, "weighted"),
    "micro_f1": _of_classes(classes.accuracy, "micro"),
    "f1": _of_classes(lambda counts: classes.f1(counts)[..., 1], "binary"),
    "matthews_corrcoef": _of_classes(classes.mcc, "matthews|mcc", low=-1),
    NANMEAN: Aggregation(_pooled, ratio),
    "perplexity": Aggregation(lambda value: [value, 1], _perplexity, (1, inf), "perpl|ppl", True),
    "weighted_perplexity": Aggregation(_pair, _perplexity, (1, inf), "perpl|ppl", True),
    "bits_per_byte": Aggregation(_pair, lambda s: -ratio(s) / log(2), (0, inf), "bits|bpb", True),
    "brier_score": Aggregation(_brier, None, (0, 2), "brier", True),
    "bleu": _of_segments("bleu", translation.bleu),
    "chrf": _of_segments("chrf", translation.chrf),
    "chrf++": _of_segments("chrf++", translation.chrf),
    "ter": _of_segments("ter", lambda sums: 100 * ratio(sums), inf),
    JACKKNIFE: Aggregation(_pair, ratio, needs_hint=True),  # of pseudo-values, with weights
}
