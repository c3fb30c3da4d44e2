"""Agreement beyond chance between people who mark replies right or wrong.

Each function gives a row of counts for each reply, and kappa as a function of their sums. It is
undefined where chance alone would agree every time, as when all say "right" to everything.
"""

from collections.abc import Sequence

import numpy as np

from pagella.stats.metric import Floats, Metric

_AGREEING, _DIFFERING = [(True, True), (False, False)], [(True, False), (False, True)]
Grades = Sequence[Sequence[bool]]


def cohen(grades: Grades) -> tuple[Floats, Metric]:
    """Count for Cohen's kappa of two graders, each with their own leaning."""

    def counts(grades: Grades) -> Floats:
        return np.array([[1, a == b, a, b] for a, b in grades], dtype=float)

    def value(sums: Floats) -> Floats:
        agreed, one, other = np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0)
        return _beyond(agreed, one * other + (1 - one) * (1 - other))

    examples = np.stack([counts(_AGREEING), counts(_DIFFERING)])
    return counts(grades), Metric("cohen_kappa", low=-1, from_counts=value, examples=examples)


def fleiss(grades: Grades) -> tuple[Floats, Metric]:
    """Count for Fleiss' kappa. Replies weigh the same, however many grades each has."""

    def counts(grades: Grades) -> Floats:
        grade_counts, right = (
            np.array(list(map(count, grades)), dtype=float) for count in (len, sum)
        )
        agreeing_pairs = 1 - 2 * right * (grade_counts - right) / (
            grade_counts * (grade_counts - 1)
        )
        return np.column_stack([np.ones(len(grades)), agreeing_pairs, right / grade_counts])

    def value(sums: Floats) -> Floats:
        agreed, share = np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0)
        return _beyond(agreed, share**2 + (1 - share) ** 2)

    examples = np.stack([counts(_AGREEING), counts(_DIFFERING)])
    return counts(grades), Metric("fleiss_kappa", low=-1, from_counts=value, examples=examples)


def _beyond(agreed: Floats, by_chance: Floats) -> Floats:
    return np.asarray((agreed - by_chance) / np.where(by_chance < 1, 1 - by_chance, np.nan))
