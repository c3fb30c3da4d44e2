"""Where several people graded the replies: each one's marks, and how far they agree."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from pagella.stats import kappa
from pagella.stats.bootstrap import CountMetric
from pagella.stats.intervals import proportion
from pagella.stats.scores import Estimate, Floats, Outcome, Score, Slice

Kappa = Callable[[kappa.Grades], tuple[Floats, CountMetric]]


def scores(reviewed: Sequence[Outcome], seed: int) -> Iterator[Score]:
    """A settlement is nobody's own grade, and takes no part."""
    names = sorted({name for each in reviewed for name in each.details["grades"]})
    if len(names) < 2:
        return
    if len(names) > 2:
        yield Score("fleiss_kappa", _agreement(kappa.fleiss, reviewed, names, seed))
    for pair in combinations(names, 2):
        place: Slice = {"graders": " and ".join(pair)} if len(names) > 2 else {}
        yield Score("cohen_kappa", _agreement(kappa.cohen, reviewed, pair, seed), place)
    for name in names:
        own = [each for each in reviewed if name in each.details["grades"]]
        marks = [each.details["grades"][name] for each in own]
        found = proportion(marks, [each.group for each in own])
        yield Score("graded_right", found, {"grader": name})


def notes(found: Sequence[Score]) -> list[str]:
    if all(score.estimate.value is not None for score in found):
        return []
    return [
        "Kappa is undefined where graders share no answer, or give all those that they share one "
        "and the same grade."
    ]


def _agreement(of: Kappa, reviewed: Sequence[Outcome], names: Sequence[str], seed: int) -> Estimate:
    """On the replies that at least two of these graded."""
    grades, groups = [], []
    for outcome in reviewed:
        given = outcome.details["grades"]
        if len(own := [given[name] for name in names if name in given]) > 1:
            grades.append(own)
            groups.append(outcome.group)
    if not grades:
        return Estimate(None, 0)
    counts, metric = of(grades)
    return metric.estimate(counts, groups, seed)
